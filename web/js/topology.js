// Works out the graph: workloads, their Pods in groups that run the same thing, and the config that those use.
// Positions are in pixels from the top. No DOM.

import { remembered } from "./listing.js";
import { lookOf, worstTone } from "./states.js";
import { fullName } from "./words.js";

const MOST_PODS_NAMED = 4;
// These match graph.css.
const HEIGHTS = { frame: 20, line: 22, note: 21, longNote: 38 };
const LONGEST_SHORT_NOTE = 28;
const LONGEST_NAME_BESIDE_A_BADGE = 12;
const GAPS = { node: 10, workload: 22 };

export const workloadsOf = remembered((app) => app.objects.filter((object) => object.pods || object.uses));

/** Gives `{bands, configs, height}`. A band is one workload with its groups. */
export function layOut(app, workloads) {
  let top = 0;
  const bands = workloads.map((workload) => {
    const groups = groupsOf(workload);
    const own = boxHeight(isLong(workload.name) ? 3 : 2, workload.message);
    const stacked = groups.reduce((sum, group) => sum + group.height + GAPS.node, -GAPS.node);
    const height = Math.max(own, stacked);
    let y = top + (height - stacked) / 2;
    for (const group of groups) {
      group.y = y;
      y += group.height + GAPS.node;
    }
    const band = { workload, groups, y: top + (height - own) / 2, height: own };
    top += height + GAPS.workload;
    return band;
  });
  const configs = placeConfigs(
    app,
    bands.flatMap((band) => band.groups),
  );
  const bottoms = [...configs.values()].map(({ y, height }) => y + height);
  return { bands, configs, height: Math.max(top - GAPS.workload, ...bottoms) };
}

export function middleOf({ y, height }) {
  return y + height / 2;
}

/** A long name has a line to itself. */
export function isLong(name) {
  return name.length > LONGEST_NAME_BESIDE_A_BADGE;
}

function groupsOf({ pods, uses }) {
  const alike = Map.groupBy(pods ?? [], (pod) => JSON.stringify([pod.images, pod.uses]));
  const groups = [...alike].map(([key, members]) => {
    const named = members.slice(0, members.length > MOST_PODS_NAMED ? MOST_PODS_NAMED - 1 : undefined);
    const rest = members.slice(named.length);
    const message = members.find((pod) => pod.health !== "Healthy")?.message;
    const tone = worstTone(members.map((pod) => lookOf(pod.health).tone));
    const { images } = members[0];
    const height = boxHeight(images.length + named.length + Math.sign(rest.length), message);
    return { key, images, uses: members[0].uses ?? [], named, rest, message, tone, height };
  });
  // Config that the template names and no Pod uses yet, as of a CronJob, still needs something to hang from.
  const unused = (uses ?? []).filter((id) => !groups.some((group) => group.uses.includes(id)));
  if (unused.length || !groups.length)
    groups.unshift({ key: "template", uses: unused, tone: "idle", height: boxHeight(2) });
  return groups;
}

/** Each goes level with the groups that use it, or as near below as there is room. */
function placeConfigs(app, groups) {
  const users = Map.groupBy(
    groups.flatMap((group) => group.uses.map((id) => ({ id, group }))),
    ({ id }) => id,
  );
  const wanted = [...users].map(([id, edges]) => {
    const middle = edges.reduce((sum, { group }) => sum + middleOf(group), 0) / edges.length;
    const config = describeConfig(app, id);
    return { id, ...config, middle, height: boxHeight(isLong(config.name) ? 3 : 2) };
  });
  wanted.sort((a, b) => a.middle - b.middle);
  let free = 0;
  for (const [middle, level] of Map.groupBy(wanted, (config) => config.middle)) {
    const stacked = level.reduce((sum, config) => sum + config.height + GAPS.node, -GAPS.node);
    free = Math.max(free, middle - stacked / 2);
    for (const config of level) {
      config.y = free;
      free += config.height + GAPS.node;
    }
  }
  return new Map(wanted.map((config) => [config.id, config]));
}

const configIndex = remembered(({ objects, oldCopies }) => {
  const configs = objects.filter(({ group, kind }) => !group && (kind === "ConfigMap" || kind === "Secret"));
  const hashed = configs.filter((object) => object.hashedName);
  return {
    plain: new Map(configs.map((object) => [fullName(object), object])),
    current: new Map(hashed.map((object) => [fullName({ ...object, name: object.hashedName }), object])),
    old: new Map(oldCopies.map((copy) => [copy.object, copy])),
  };
});

function describeConfig(app, id) {
  const { plain, current, old } = configIndex(app);
  const [kind, namespace, spelt] = id.split("/");
  const [, stem, version] = spelt.match(/^(.+)-([a-z0-9]{10})$/) ?? [];
  // A Kustomize generator's object has the hash in its own name.
  if (current.has(id)) {
    const object = current.get(id);
    return { kind, name: object.name === spelt ? (stem ?? spelt) : object.name, version, standing: "current", object };
  }
  if (plain.has(id)) {
    const object = plain.get(id);
    return { kind, name: spelt, standing: object.hashedName ? "original" : "plain", object };
  }
  // The collector lists an old copy a moment after the release that made it old.
  const name = old.get(id)?.copyOf || stem;
  const object = name && plain.get(fullName({ kind, namespace, name }));
  if (old.has(id) || object?.hashedName) return { kind, name: name ?? spelt, version, standing: "old", object };
  return { kind, name: spelt, standing: "foreign" };
}

function boxHeight(lines, message) {
  const note = message?.length > LONGEST_SHORT_NOTE ? HEIGHTS.longNote : HEIGHTS.note;
  return HEIGHTS.frame + lines * HEIGHTS.line + (message ? note : 0);
}
