// Reads an app's history, which is newest first. No DOM.

/** The release with that ID, if the history has it. */
export function releaseOf(releases, id) {
  return id ? releases?.history.find((entry) => entry.id === id) : undefined;
}

/** The commit that a rollback to the release applies: the last one that rendered to it. */
export function commitOf({ commit, latestCommit }) {
  return latestCommit ?? commit;
}

/** Whether another release has the same commit, as after a change of values. Only its ID names it then. */
export function sharesCommit(release, entries) {
  const sha = commitOf(release);
  return entries.some((other) => other.output !== release.output && [other.commit, other.latestCommit].includes(sha));
}

/** Gives `{entry, repeats}`: the newest of each run of like entries, and the others. */
export function foldRuns(entries) {
  const runs = [];
  for (const entry of entries) {
    const last = runs.at(-1);
    if (last && areAlike(last.entry, entry)) last.repeats.push(entry);
    else runs.push({ entry, repeats: [] });
  }
  return runs;
}

function areAlike(a, b) {
  const endedAlike = a.outcome === b.outcome && a.message === b.message && a.rollback === b.rollback;
  const isSame = a.commit === b.commit && a.output === b.output;
  const didAlike = isSame && a.changes.join() === b.changes.join() && !a.healthyAt === !b.healthyAt;
  return endedAlike && a.tookEffect === b.tookEffect && (didAlike || !a.tookEffect);
}
