// The plan that a control would carry out, as the daemon has worked it out.

import { h } from "../dom.js";
import { fullName } from "../words.js";
import { actionBadge, consequences } from "./diff.js";
import { errorRow } from "./notices.js";
import { prose, shaView } from "./parts.js";

const LISTED_BY_NAME_ALREADY = ["prune", "held", "replace"];
const MOST_OBJECTS = 50;
const MOST_ERRORS = 5;

export function previewView({ verb, app, preview }) {
  const now = (...content) => section("effect", "Effect on the cluster", content);
  if (!preview) return now(aside("Comparing with the cluster…"));
  if (preview.failure) return now(message(`The effect could not be worked out: ${preview.failure}`));
  const { refusal, commit, effect, deferred, fallback, obstacles, errors, notes } = preview.body;
  if (refusal) return section("effect", "This is not possible", message(refusal));
  const ofCommit =
    commit && verb !== "rollback" && h("p", {}, shaView(app.repo, commit.sha), " ", h("strong", {}, commit.subject));
  const remarks = notes.map(message);
  if (!obstacles.length) {
    const otherwise = fallback && [message("The applied release stays, and is repaired."), planView(fallback, app)];
    return [now(ofCommit, remarks, planView(effect, app)), otherwise && section("fallback", "If a hook fails", otherwise)];
  }
  const repairs = effect && Object.keys(effect.counts).length > 0;
  return [
    now(remarks, repairs ? planView(effect, app) : h("p", {}, "Nothing changes yet.")),
    section("deferred", "What has to wait", [
      obstacles.map((obstacle) => message(`It waits, because ${obstacle}.`)),
      errorsView(errors, app),
      ofCommit,
      deferred && planView(deferred, app),
    ]),
  ];
}

function planView(diff, app) {
  const others = diff.objects.filter(({ action, reason }) => reason || !LISTED_BY_NAME_ALREADY.includes(action));
  const row = (object) =>
    h(
      "li",
      {},
      actionBadge(object.action, object.action),
      " ",
      h("code", {}, fullName(object)),
      object.reason && h("span", { class: "aside" }, " ", prose(object.reason)),
    );
  const more = others.length - MOST_OBJECTS + diff.omitted;
  return [
    (diff.objects.length > 0 || !diff.errors.length) && consequences(diff),
    others.length > 0 &&
      h(
        "ul",
        { class: "planned", tabindex: 0 },
        others.slice(0, MOST_OBJECTS).map(row),
        more > 0 && h("li", { class: "aside" }, `and ${more} more`),
      ),
    errorsView(diff.errors, app),
    diff.notes.map(aside),
  ];
}

function errorsView(errors, { repo }) {
  const rows = errors.slice(0, MOST_ERRORS).map((error) => errorRow(error, repo));
  return rows.length > 0 && h("ul", { class: "planned", tabindex: 0 }, rows);
}

function section(id, title, content) {
  return h("section", { key: id, class: "preview", "aria-labelledby": id }, h("h3", { id }, title), content);
}

function message(text) {
  return h("p", { class: "message" }, prose(text));
}

function aside(text) {
  return h("p", { class: "aside" }, prose(text));
}
