// Keeps the session and the list of apps current, and knows how old they are.
// Server-sent events carry the changes. While those do not arrive, as behind a proxy that buffers them, it polls.

import { get } from "./api.js";

const TICK_MS = 2000;
const SILENCE_MS = 8000; // the daemon pings every 5 s
const STALE_MS = 20_000;
const REOPEN_MS = 30_000;

export class Feed {
  session = null;
  /** `{apps, errors}`, replaced at each change. Null until the first answer. */
  list = null;
  answeredAt = null;
  failure = null;

  #onChange;
  #onNews;
  #stream = null;
  #openedAt = 0;
  #heardAt = 0;
  #checks = 0;
  #isChecking = false;
  #windows = new BroadcastChannel("session");

  /** `onNews` gets the name of an app that may have changed, or null where any may have. */
  constructor({ onChange, onNews }) {
    this.#onChange = onChange;
    this.#onNews = onNews;
    setInterval(() => this.#tick(), TICK_MS);
    this.#windows.addEventListener("message", () => this.check());
    // A browser allows six connections to a host, so a hidden tab gives its own up.
    document.addEventListener("visibilitychange", () => {
      if (document.hidden) this.#close();
      else this.check();
      onChange();
    });
  }

  get needsLogin() {
    return this.session !== null && this.session.loginRequired && !this.session.loggedIn;
  }

  get isStreaming() {
    return Date.now() - this.#heardAt < SILENCE_MS;
  }

  /** Also true of a tab that has been hidden for a while, until it hears from the daemon again. */
  get isStale() {
    return this.list !== null && (this.failure !== null || Date.now() - this.answeredAt > STALE_MS);
  }

  /** Asks for the session, and for the list unless the stream brings it. A later call overrules this one. */
  async check() {
    const check = ++this.#checks;
    const isOverruled = () => check !== this.#checks;
    this.#isChecking = true;
    let answer = await get("session");
    if (isOverruled()) return;
    this.session = answer.body ?? this.session;
    if (this.needsLogin) {
      this.#close();
      this.list = this.answeredAt = null;
    } else if (answer.body) {
      this.#open();
      answer = await get("api/v1/apps");
      if (isOverruled()) return;
      if (answer.body && !this.isStreaming) this.#take(answer.body, null);
    }
    this.failure = this.isStreaming ? null : (answer.failure ?? null);
    this.#isChecking = false;
    this.#onChange();
  }

  /** After a login or a logout. The browser's other windows share the cookie, so they check too. */
  sessionChanged() {
    this.#windows.postMessage(null);
    return this.check();
  }

  #tick() {
    if (document.hidden || this.needsLogin || this.isStreaming) return;
    if (Date.now() - Math.max(this.#openedAt, this.#heardAt) > REOPEN_MS) this.#close();
    if (!this.#isChecking) this.check();
  }

  #open() {
    if (this.#stream || document.hidden) return;
    this.#stream = new EventSource("api/v1/events");
    this.#openedAt = Date.now();
    const on = (name, handle) =>
      this.#stream.addEventListener(name, ({ data }) => {
        this.#heardAt = this.answeredAt = Date.now();
        handle(data);
      });
    on("apps", (data) => this.#take(JSON.parse(data), null));
    on("app", (data) => this.#takeApp(JSON.parse(data)));
    on("ping", () => this.failure && this.#take(this.list, null));
    this.#stream.addEventListener("error", () => {
      const wasStreaming = this.isStreaming;
      this.#close();
      if (wasStreaming) this.check(); // the daemon ends a stream when its login ends
    });
  }

  #close() {
    this.#stream?.close();
    this.#stream = null;
    this.#heardAt = 0;
  }

  #takeApp(summary) {
    const others = this.list.apps.filter((app) => app.name !== summary.name);
    this.#take({ ...this.list, apps: [...others, summary] }, summary.name);
  }

  #take(list, name) {
    this.list = list;
    this.answeredAt = Date.now();
    this.failure = null;
    this.#onNews(name);
    this.#onChange();
  }
}
