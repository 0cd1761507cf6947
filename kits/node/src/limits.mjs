// Acquires a permit from the limits door for each request to a provider.

/** @import { Permit } from "@lf/kit" */
/** @import { Extras } from "./extras.mjs" */

import { setTimeout as sleep } from "node:timers/promises";
import { Door } from "./door.mjs";
import { MAX_RETRY_AFTER_MS } from "./extras.mjs";

/** Node fires a timer at once if its delay is longer than this. */
const MAX_TIMER_MS = 2 ** 31 - 1;

const door = new Door("limits");

export class Limits {
  #access;
  #extras;

  /**
   * @param {{ url: string, ticket: string } | null | undefined} access The request's `hostLimits`.
   * @param {Extras} extras
   */
  constructor(access, extras) {
    this.#access = access;
    this.#extras = extras;
  }

  /**
   * @param {AbortSignal} [signal] Ends the wait.
   * @returns {Promise<Permit>}
   */
  async permit(signal) {
    const permit = this.#access && (await this.#acquire(signal));
    /** @type {Promise<unknown> | undefined} */
    let releasing;
    const release = async () => {
      releasing ??= this.#post({ op: "release", permit });
      await releasing;
    };
    return { release, throttled: (ms) => this.#throttle(ms).finally(release) };
  }

  /**
   * Adds a provider's `Retry-After` to the answer, if there is no door to report it to.
   * @param {number} ms
   */
  recordRetryAfter(ms) {
    if (!this.#access) this.#extras.retryAfter(ms);
  }

  /** @param {AbortSignal} [signal] */
  async #acquire(signal) {
    for (;;) {
      signal?.throwIfAborted();
      const { outcome, permit, retryAfterMs } = await this.#post({ op: "acquire" });
      if (outcome === "granted") return permit;
      if (outcome !== "wait") throw door.error("answered neither `granted` nor `wait`", true);
      // On an abort, the next iteration throws the signal's reason, as `fetch` would.
      await sleep(Math.min(retryAfterMs, MAX_TIMER_MS), null, { signal }).catch(() => {});
    }
  }

  /** @param {number} ms */
  async #throttle(ms) {
    if (!(ms >= 0)) throw new TypeError("throttled: give the milliseconds to wait, zero or more");
    await this.#post({ op: "throttle", retryAfterMs: Math.min(Math.ceil(ms), MAX_RETRY_AFTER_MS) });
  }

  /**
   * Returns the door's answer, or `undefined` if there is no door.
   * @param {object} body
   */
  async #post(body) {
    if (!this.#access) return undefined;
    return JSON.parse(await door.post(this.#access.url, this.#access.ticket, JSON.stringify(body)));
  }
}
