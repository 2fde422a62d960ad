// The search in the address, and its results.

import { Resource } from "./resource.js";

const TYPING_PAUSE_MS = 200;
const REFRESH_MS = 10_000;

export class Search {
  /** `{query, data, failure}` of the last answer. It stays while the next one loads. */
  answer = null;

  #query = "";
  #asked = "";
  #timer = null;
  #resource;

  constructor({ onChange, onRefused }) {
    const take = ({ data, failure, status }) => {
      this.answer = { query: this.#asked, data: failure ? null : data, failure };
      if (status === 401) onRefused();
      onChange();
    };
    this.#resource = new Resource(take, { retries: false });
    setInterval(() => document.hidden || this.refresh(), REFRESH_MS);
  }

  get isLoading() {
    return this.#query !== (this.answer?.query ?? "");
  }

  /** Called before each drawing. An empty query follows nothing. */
  follow(query) {
    if (query === this.#query) return;
    this.#query = query;
    clearTimeout(this.#timer);
    if (query && this.#asked) this.#timer = setTimeout(() => this.#ask(query), TYPING_PAUSE_MS);
    else this.#ask(query);
  }

  refresh() {
    this.#resource.refresh();
  }

  #ask(query) {
    this.#asked = query;
    if (!query) this.answer = null;
    this.#resource.follow(query ? `api/v1/search?${new URLSearchParams({ q: query })}` : null);
  }
}
