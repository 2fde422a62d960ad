// Requests to the daemon. Paths are relative, so that the page works under any prefix.

const BUSY_PAUSE_MS = 2000;
const TIMEOUT_MS = 8000;
/** For what makes the daemon work: a diff, a control, or the status of a very large app. */
export const LONG_TIMEOUT_MS = 120_000;

export function appPath(name, ...rest) {
  return ["api/v1/apps", encodeURIComponent(name), ...rest].join("/");
}

export function diffPath(name, { base, target }) {
  const query = new URLSearchParams(Object.entries({ base, target }).filter(([, sha]) => sha));
  return appPath(name, "diff") + (query.size ? `?${query}` : "");
}

export function previewPath(name, control, to) {
  return `${appPath(name, "preview")}?${new URLSearchParams(to ? { control, to } : { control })}`;
}

/** Waits its turn while the daemon is busy, as with other people's diffs. */
export async function get(path, timeout = TIMEOUT_MS) {
  const deadline = Date.now() + timeout;
  let answer = await send(path, {}, timeout);
  while (answer.status === 429 && Date.now() < deadline) {
    await pause(BUSY_PAUSE_MS);
    answer = await send(path, {}, timeout);
  }
  return answer;
}

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "gitsync" };
  return send(path, { method: "POST", headers, body: JSON.stringify(body) }, LONG_TIMEOUT_MS);
}

/** Never throws. Gives `{status, body}`, or `{status, failure}` with a status of 0 where nothing answered. */
async function send(path, options, timeout) {
  const request = new AbortController();
  const deadline = setTimeout(() => request.abort(), timeout);
  try {
    const response = await fetch(path, { ...options, signal: request.signal });
    return reply(response, await response.text());
  } catch {
    return {
      status: 0,
      failure: request.signal.aborted ? `no reply within ${timeout / 1000} s` : "the connection failed",
    };
  } finally {
    clearTimeout(deadline);
  }
}

function reply({ ok, status }, text) {
  let body;
  try {
    body = status === 204 ? {} : JSON.parse(text);
  } catch {
    body = null;
  }
  if (ok) return body ? { status, body } : { status, failure: "something else answered in its place" };
  return { status, failure: typeof body?.detail === "string" ? body.detail : `the last request got HTTP ${status}` };
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
