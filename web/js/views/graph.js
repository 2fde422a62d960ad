// Draws workloads, their Pods and the config versions that those use. Across, positions are percentages.

import { h, svg } from "../dom.js";
import { lister } from "../listing.js";
import { linkTo } from "../route.js";
import { toneOfObject } from "../states.js";
import { isLong, layOut, middleOf, workloadsOf } from "../topology.js";
import { counted, fullName, number } from "../words.js";
import { icon } from "./icons.js";
import { fitted } from "./names.js";
import { badge } from "./parts.js";
import { listingPanel } from "./table.js";

const WORKLOADS = { title: "Workload", left: 0, right: 26 };
const PODS = { title: "Pods", left: 33, right: 68 };
const CONFIG = { title: "Config", left: 75, right: 100 };
const HEADINGS_HEIGHT = 26;
const MOST_PODS_SENT = 50;

const CONFIG_LOOKS = {
  current: { tone: "good", icon: "check", label: "Current" },
  old: { tone: "warn", icon: "clock", label: "Old copy" },
  original: { tone: "idle", icon: "minus", label: "Original" },
  plain: { tone: "idle", icon: "minus", label: "Not hashed" },
  foreign: { tone: "idle", icon: "question", label: "Not in this app" },
};

const list = lister({
  toneOf: toneOfObject,
  nameOf: fullName,
  textsOf: (workload) => [
    [fullName(workload), workload.health, workload.message],
    workload.uses,
    (workload.pods ?? []).flatMap((pod) => [pod.name, pod.images, pod.uses].flat()),
  ],
  facets: ["kind", "namespace"],
  pageSize: 15,
});

export function graphPanel(app, route) {
  const objects = h("a", { href: linkTo({ app: app.name, tab: "objects" }) }, "See its objects");
  return listingPanel({
    title: "Workloads",
    listing: list(workloadsOf(app), route),
    route,
    body: (rows) =>
      drawing(
        app,
        rows.map((row) => row.item),
      ),
    whenEmpty: ["Nothing in this app runs Pods. ", objects],
  });
}

function drawing(app, workloads) {
  const { bands, configs, height } = layOut(app, workloads);
  const names = {
    objects: [...workloads, ...configs.values()].map(({ name }) => name),
    images: imageLabels(bands.flatMap((band) => band.groups.flatMap((group) => group.images ?? []))),
  };
  const heading = ({ title, left }) => svg("text", { x: `${left}%`, y: 12 }, title);
  return h(
    "div",
    { class: "graph", tabindex: 0, role: "group", "aria-label": "Workloads, their Pods and their config" },
    svg(
      "svg",
      { class: "canvas", height: height + HEADINGS_HEIGHT },
      [WORKLOADS, PODS, configs.size > 0 && CONFIG].filter(Boolean).map(heading),
      svg(
        "g",
        { transform: `translate(0 ${HEADINGS_HEIGHT})` },
        bands.map((band) => bandView(app, band, configs, height, names)),
        [...configs.values()].map((config) => configNode(app, config, names.objects)),
      ),
    ),
  );
}

function bandView(app, band, configs, height, names) {
  const edges = band.groups.map((group) => [
    edge(group, [WORKLOADS, band], [PODS, group]),
    group.uses.map((id) => edge(group, [PODS, group], [CONFIG, configs.get(id)])),
  ]);
  return svg(
    "g",
    { key: `${band.workload.group} ${fullName(band.workload)}`, class: "band" },
    // Stretched to the width, which a path's own coordinates cannot be.
    svg("svg", { class: "edges", viewBox: `0 0 100 ${height}`, height, preserveAspectRatio: "none" }, edges),
    workloadNode(app, band, names.objects),
    band.groups.map((group) => (group.named ? podsNode(group, band.workload, names) : templateNode(group, band))),
  );
}

function edge(group, [{ right }, from], [{ left }, to]) {
  const [start, end, bend] = [middleOf(from), middleOf(to), (left + right) / 2];
  const d = `M${right} ${start}C${bend} ${start} ${bend} ${end} ${left} ${end}`;
  return svg("path", { class: group.named ? group.tone : "idle dashed", d });
}

function node({ left, right }, { key, y, height }, attributes, ...content) {
  const box = { key, x: `${left}%`, y, width: `${right - left}%`, height };
  return svg("foreignObject", box, h("div", { ...attributes, class: `node ${attributes.class}` }, content));
}

function workloadNode(app, band, names) {
  const { kind, name, namespace, health, sync, message } = band.workload;
  const description = namespace === app.namespace ? kind : `${kind} in ${namespace}`;
  return node(
    WORKLOADS,
    band,
    { class: `workload ${toneOfObject(band.workload)}`, "data-row": true },
    titleLines(name, objectLink(app, band.workload, name, names), health ? badge(health) : quiet("Not judged")),
    line(quiet(fitted(description)), sync !== "Synced" && badge(sync)),
    message && note(message),
  );
}

function podsNode(group, workload, names) {
  const { images, named, rest, message, tone } = group;
  const total = counted(named.length + rest.length, "Pod");
  const unwell = rest.filter((pod) => pod.health !== "Healthy").length;
  const imageName = (image) =>
    h("code", { class: "name", title: image }, fitted(names.images.get(image), [...names.images.values()]));
  const count = quiet(workload.pods.length < MOST_PODS_SENT ? total : `${total} or more`);
  return node(
    PODS,
    group,
    { class: `pods ${tone}` },
    images.map((image, index) => line(imageName(image), index === 0 && count)),
    named.map((pod) =>
      line(
        h("code", { title: [pod.name, pod.message].filter(Boolean).join("\n") }, fitted(pod.name)),
        badge(pod.health),
      ),
    ),
    rest.length > 0 &&
      line(
        quiet(`and ${number(rest.length)} more, ${unwell ? `${number(unwell)} of them not healthy` : "all healthy"}`),
      ),
    message && note(message),
  );
}

/** Leaves out the registry and the folders, unless only they tell two images apart. */
function imageLabels(images) {
  const alike = Map.groupBy(new Set(images), (image) => image.split("/").at(-1));
  return new Map([...alike].flatMap(([short, its]) => its.map((image) => [image, its.length > 1 ? image : short])));
}

function templateNode(group, { groups }) {
  const detail = groups.length > 1 ? "No Pod uses this config yet" : "None is known to exist";
  return node(
    PODS,
    group,
    { class: "template idle" },
    line(h("span", { class: "name" }, "Next Pods")),
    line(quiet(detail)),
  );
}

function configNode(app, config, names) {
  const { id, kind, name, version, standing, object } = config;
  const look = CONFIG_LOOKS[standing];
  const isAmiss = standing !== "old" && object && object.sync !== "Synced";
  return node(
    CONFIG,
    { ...config, key: id },
    { class: `config ${isAmiss ? toneOfObject(object) : look.tone}`, title: id },
    titleLines(
      name,
      object ? objectLink(app, object, name, names) : h("span", { class: "name" }, fitted(name, names)),
      isAmiss ? badge(object.sync) : h("span", { class: "badge" }, icon(look.icon), look.label),
    ),
    line(quiet(icon(kind === "Secret" ? "key" : "file"), kind), version && h("code", { class: "sha" }, version)),
  );
}

function objectLink(app, object, name, names) {
  const href = linkTo({ app: app.name, tab: "objects", filter: fullName(object) });
  return h("a", { class: "name", href, title: fullName(object), "aria-label": name }, fitted(name, names));
}

function titleLines(name, title, state) {
  return isLong(name) ? [line(title), line(state)] : line(title, state);
}

function line(...content) {
  return h(
    "p",
    { class: "line" },
    content.map((part) => part && [part, " "]),
  );
}

function quiet(...content) {
  return h("span", { class: "aside" }, content);
}

function note(message) {
  return h("p", { key: "note", class: "note", title: message }, message);
}
