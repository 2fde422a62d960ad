// Names that must fit one line. They give way in the middle, because versions and siblings differ at the end.

import { h } from "../dom.js";

const SHORTEST_START = 8;
const USUAL_END = 10;
const SHORTEST_END = 5;
const CONTEXT = 3;

/** `others` are the names that it must be told apart from. If it differs from one further in, that part stays too. */
export function fitted(name, others = []) {
  const alike = others.filter((other) => other !== name && other.startsWith(name.slice(0, SHORTEST_START)));
  const needed = Math.max(0, ...alike.map((other) => sharedEnd(name, other) + 1 + CONTEXT));
  if (needed <= USUAL_END) return split(name, USUAL_END);
  const head = split(name.slice(0, -SHORTEST_END), needed - SHORTEST_END);
  return h("span", { class: "fitted" }, head, part("end", name.slice(-SHORTEST_END)));
}

function split(text, endLength) {
  const cut = text.length - endLength;
  if (cut < SHORTEST_START) return h("span", { class: "fitted" }, part("end", text));
  return h("span", { class: "fitted" }, part("start", text.slice(0, cut)), part("end", text.slice(cut)));
}

function part(name, text) {
  return h("span", { class: name }, text);
}

function sharedEnd(name, other) {
  let length = 0;
  while (length < name.length && name.at(-1 - length) === other.at(-1 - length)) length += 1;
  return length;
}
