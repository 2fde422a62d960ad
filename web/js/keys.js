// Keyboard shortcuts. None of them changes the cluster.

import { linkTo, TABS } from "./route.js";

export const SHORTCUTS = [
  [["s"], "Search objects and Pods in all apps"],
  [["/"], "Search the list"],
  [["j", "k"], "Next and previous row"],
  [["Enter"], "Open the row"],
  [["1", "2", "3", "4"], "Graph, objects, diff and history"],
  [["a"], "All apps"],
  [["Esc"], "Close a dialog, or leave the search"],
  [["?"], "This list"],
];

export function listenForKeys({ showHelp, showSearch }) {
  const keys = {
    "/": () => document.querySelector("[type=search]")?.focus(),
    "?": showHelp,
    s: showSearch,
    j: () => step(1),
    k: () => step(-1),
    a: () => (location.hash = linkTo({})),
    ...Object.fromEntries(
      TABS.map((tab, index) => [index + 1, () => document.querySelector(`[data-tab=${tab}]`)?.click()]),
    ),
  };
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    let action = target.matches("input, select") ? null : keys[key];
    if (target.type === "search") action = { Escape: () => target.blur(), Enter: () => step(1) }[key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[current < 0 ? 0 : current + by];
  (row?.querySelector("a.name") ?? row)?.focus();
}
