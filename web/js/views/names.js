// Names that must fit one line. They give way in the middle, because versions and siblings differ at the end.

import { h } from "../dom.js";

const SHORTEST_START = 4;
const SHORTEST_END = 10;
const CONTEXT = 3;

/** `others` are the names that it must be told apart from. */
export function fitted(name, others = []) {
  const cut = name.length - endLength(name, others);
  if (cut <= SHORTEST_START) return h("span", { class: "fitted" }, h("span", { class: "end" }, name));
  const start = h("span", { class: "start" }, name.slice(0, cut));
  return h("span", { class: "fitted" }, start, h("span", { class: "end" }, name.slice(cut)));
}

/** The end is made long enough to hold the last difference from each name that starts in the same way. */
function endLength(name, others) {
  const start = name.slice(0, SHORTEST_START);
  const alike = others.filter((other) => other !== name && other.startsWith(start));
  return Math.max(SHORTEST_END, ...alike.map((other) => sharedEnd(name, other) + 1 + CONTEXT));
}

function sharedEnd(name, other) {
  let length = 0;
  while (length < name.length && name.at(-1 - length) === other.at(-1 - length)) length += 1;
  return length;
}
