// Permits for one call's requests to its provider.

/** @import { Permit } from "@lf/kit" */
/** @import { Extras } from "./extras.mjs" */

import { setTimeout as sleep } from "node:timers/promises";
import { Door } from "./door.mjs";
import { LONGEST_QUIET_MS } from "./extras.mjs";

/** A timer set for longer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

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
   * Takes note of a provider's wish for quiet, to send with the answer if there is no door to tell.
   * @param {number} ms
   */
  noteQuiet(ms) {
    if (!this.#access) this.#extras.retryAfter(ms);
  }

  /** @param {AbortSignal} [signal] */
  async #acquire(signal) {
    for (;;) {
      signal?.throwIfAborted();
      const { outcome, permit, retryAfterMs } = await this.#post({ op: "acquire" });
      if (outcome === "granted") return permit;
      if (outcome !== "wait") throw door.failure("answered neither `granted` nor `wait`", true);
      // An abort is thrown above, with its own reason, as `fetch` would throw it.
      await sleep(Math.min(retryAfterMs, LONGEST_TIMER_MS), null, { signal }).catch(() => {});
    }
  }

  /** @param {number} ms */
  async #throttle(ms) {
    if (!(ms >= 0)) throw new TypeError("throttled: give the milliseconds to wait, zero or more");
    await this.#post({ op: "throttle", retryAfterMs: Math.min(Math.ceil(ms), LONGEST_QUIET_MS) });
  }

  /**
   * The door's answer; none without a door.
   * @param {object} body
   */
  async #post(body) {
    if (!this.#access) return undefined;
    return JSON.parse(await door.post(this.#access.url, this.#access.ticket, JSON.stringify(body)));
  }
}
