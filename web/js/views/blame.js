// The commit that the daemon blames for a fault, or its reason for naming none.

import { h } from "../dom.js";
import { capitalised } from "../words.js";
import { mention } from "./parts.js";

const LEADS = { error: "Failing since ", health: "Not healthy since ", rollback: "It undid " };
const BRIEF_LEADS = { error: "Since ", health: "Last changed in ", rollback: "It undid " };

export function blameAbout({ blame, healthBlame }, topic) {
  return [blame, healthBlame].find((each) => each?.about === topic);
}

/** A row of the overview leaves out what a certain commit did. */
export function blameView({ repo }, blame, { isBrief = false } = {}) {
  if (!blame) return null;
  const { about, cause, commit, message } = blame;
  const certain = (isBrief ? BRIEF_LEADS : LEADS)[about];
  const named = commit && [
    cause === "commit" ? certain : "Possibly caused by ",
    mention(repo, { ...commit, commit: commit.sha }),
    ". ",
  ];
  const explained = !(isBrief && cause === "commit") && `${capitalised(message)}.`;
  return h("p", { key: `blame ${about}`, class: isBrief ? "suspect" : "blame" }, named, explained);
}
