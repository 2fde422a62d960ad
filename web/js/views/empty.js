// What stands in for the page when there is nothing to list.

import { h } from "../dom.js";
import { linkTo } from "../route.js";
import { icon } from "./icons.js";
import { command } from "./parts.js";

export function waitingView(failure) {
  if (!failure) return h("p", { key: "loading", class: "loading" }, "Loading…");
  return emptyView(
    "clock",
    "Waiting for the daemon",
    h("p", {}, "Check that ", h("code", {}, "gitsync run"), " is still running. This page keeps trying."),
  );
}

export function noAppsView() {
  return emptyView(
    "box",
    "No apps yet",
    h("p", {}, "List them under ", h("code", {}, "apps:"), " in the config file, or start gitsync on a repository:"),
    command("gitsync run --repo URL --path deploy --namespace shop"),
  );
}

export function unknownAppView(name) {
  return emptyView(
    "search",
    `No app is named “${name}”`,
    h("p", {}, "It may have been renamed or removed, another gitsync may run it, or the list of apps may not be read yet."),
    h("p", {}, h("a", { href: linkTo({}) }, "See all apps")),
  );
}

export function loginView(failure) {
  return emptyView(
    "key",
    "Log in to gitsync",
    h("p", {}, "Enter the token that the daemon has as ", h("code", {}, "GITSYNC_API_TOKEN"), "."),
    h(
      "form",
      { class: "login", method: "post", "data-form": "login" },
      h("input", {
        type: "password",
        name: "token",
        required: true,
        autocomplete: "current-password",
        "aria-label": "Token",
      }),
      h("button", { class: "primary" }, "Log in"),
    ),
    failure && h("p", { key: "failure", class: "failure bad", role: "alert" }, failure),
  );
}

/** The same within an app's tab, where the page already has its main heading. */
export function emptyTab(iconName, title, ...content) {
  return h("section", { key: title, class: "panel empty" }, icon(iconName), h("h2", {}, title), content);
}

function emptyView(iconName, title, ...content) {
  return h("section", { key: iconName, class: "panel empty" }, icon(iconName), h("h1", {}, title), content);
}
