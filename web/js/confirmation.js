// A control, from the press of its button to the daemon's answer.
// It sends the ID of the plan that it shows, so that what is confirmed is what was read.

import { appPath, get, LONG_TIMEOUT_MS, post, previewPath } from "./api.js";

const ACTS = {
  sync: "sync",
  suspend: "suspension",
  resume: "resume",
  approve: "approval",
  withdraw: "withdrawal of the approval",
  rollback: "rollback",
};

export class Confirmation {
  /** The app's releases and the control's preview: each null while it loads, then an answer. */
  history = null;
  preview = null;

  isSending = false;
  failure = null;

  #onChange;

  constructor({ verb, app, to, session }, onChange) {
    Object.assign(this, { verb, app, to, session });
    this.#onChange = onChange;
    this.#prepare();
  }

  /** The release that a rollback brings back. `to` is its ID. */
  get release() {
    return this.to && this.history?.body?.history.find((entry) => entry.id === this.to);
  }

  /** What an approval covers. The preview's is the newer one. */
  get held() {
    return this.preview?.body?.held ?? this.app.held;
  }

  get isPreviewed() {
    const { verb, session } = this;
    return !["suspend", "withdraw"].includes(verb) && session.canDiff && this.#hasTarget;
  }

  get isPossible() {
    return this.#hasTarget && !this.preview?.body?.refusal;
  }

  /** If the preview failed, the control can still be sent, since it may be the way out of an incident. */
  get isReady() {
    return this.isPossible && !this.isSending && !(this.isPreviewed && !this.preview);
  }

  get #hasTarget() {
    return this.verb !== "rollback" || Boolean(this.release);
  }

  /** Gives the daemon's account of what happened, or null where it refused. */
  async send(reason) {
    if (!this.isReady) return null;
    const { verb, app } = this;
    const bodies = { suspend: { reason }, approve: { id: this.held?.id }, rollback: { to: this.to } };
    this.#update({ isSending: true, failure: null });
    const plan = this.preview?.body?.plan;
    const answer = await post(appPath(app.name, verb), { ...bodies[verb], plan });
    this.#update({ isSending: false, failure: answer.failure && this.#explained(answer) });
    if (answer.status === 409) this.#loadPreview();
    return answer.body?.message ?? null;
  }

  #explained({ status, failure }) {
    if (status === 401) return `The ${ACTS[this.verb]} of ${this.app.name} was not done, because the login has ended.`;
    return status ? failure : `${failure}. It may have taken effect all the same, so look before you try again`;
  }

  async #prepare() {
    if (this.verb === "rollback") {
      const history = await get(appPath(this.app.name, "history"));
      this.#update({ history, to: this.to ?? history.body?.rollbackToRelease });
    }
    await this.#loadPreview();
  }

  async #loadPreview() {
    if (!this.isPreviewed) return;
    if (this.preview) this.#update({ preview: null });
    this.#update({ preview: await get(previewPath(this.app.name, this.verb, this.to), LONG_TIMEOUT_MS) });
  }

  #update(fields) {
    Object.assign(this, fields);
    this.#onChange();
  }
}
