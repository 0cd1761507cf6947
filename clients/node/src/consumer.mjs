// The loop that claims a listen's receipts, keeps their leases, and settles them.

/** @import * as api from "@lf/client" */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { AbortError, LfError } from "./errors.mjs";
import { throughOutages } from "./retry.mjs";

const DEFAULT_LEASE_MS = 30_000;
const WAIT_MS = 30_000;
const MAX_CLAIM = 1_000;
const MAX_ERROR_LENGTH = 1_000;
/** One renewal may then fail, and the next still comes in time. */
const RENEWALS_PER_LEASE = 3;

export class Consumer {
  #listen;
  #handler;
  #leaseMs;
  #onError;
  #stop = new AbortController();
  /** @type {Set<Promise<void>>} */
  #running = new Set();

  /**
   * @param {api.Listen} listen
   * @param {api.Handler} handler
   * @param {api.ConsumeOptions} options
   */
  constructor(listen, handler, { leaseMs = DEFAULT_LEASE_MS, onError }) {
    this.#listen = listen;
    this.#handler = handler;
    this.#leaseMs = leaseMs;
    this.#onError = onError;
    setMaxListeners(0, this.#stop.signal);
  }

  /** @param {api.ConsumeOptions} options */
  async run({ signal, concurrency = 1 }) {
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      throw new RangeError("`concurrency` must be a whole number, 1 or more");
    }
    if (signal?.aborted) return;
    const stop = () => this.#stop.abort();
    signal?.addEventListener("abort", stop);
    try {
      await this.#claimUntilStopped(concurrency);
    } catch (error) {
      if (!(error instanceof AbortError)) throw error;
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
      await Promise.all(this.#running);
    }
  }

  /** @param {number} concurrency */
  async #claimUntilStopped(concurrency) {
    const { signal } = this.#stop;
    let freed = () => {};
    const claim = () => {
      // A receipt that was claimed and not started would only be kept from other consumers.
      const max = Math.min(concurrency - this.#running.size, MAX_CLAIM);
      return this.#listen.claim({ max, waitMs: WAIT_MS, leaseMs: this.#leaseMs, signal });
    };
    for (;;) {
      const onOutage = (/** @type {unknown} */ error) => this.#report(error);
      for (const receipt of await throughOutages(claim, { signal, onOutage })) {
        const task = this.#deliver(receipt).finally(() => {
          this.#running.delete(task);
          freed();
        });
        this.#running.add(task);
      }
      if (this.#running.size === concurrency) {
        await new Promise((resolve) => {
          freed = () => resolve(null);
        });
      }
    }
  }

  /**
   * Never fails. A receipt that cannot be settled is offered again when its lease ends.
   * @param {api.Receipt} receipt
   */
  async #deliver(receipt) {
    // The handler may edit the receipt.
    const claims = [{ claim: receipt.claim }];
    const [handled, leaseLost] = [new AbortController(), new AbortController()];
    const renewing = this.#renew(claims, handled.signal, () => leaseLost.abort());
    let settle = () => this.#listen.ack(claims);
    try {
      await this.#handler(receipt, { signal: leaseLost.signal });
    } catch (error) {
      this.#report(error, receipt);
      const message = String(error instanceof Error ? error.message : error);
      // The host refuses half of a surrogate pair, and a buffer replaces it.
      const note = Buffer.from(message.slice(0, MAX_ERROR_LENGTH)).toString();
      settle = () => this.#listen.nack(claims, note);
    }
    handled.abort();
    // A renewal that came after a nack would put the retry off.
    await renewing;
    const onOutage = (/** @type {unknown} */ error) => this.#report(error, receipt);
    try {
      await throughOutages(settle, { signal: this.#stop.signal, onOutage });
    } catch (error) {
      if (!(error instanceof AbortError)) onOutage(error);
    }
    if (leaseLost.signal.aborted) {
      this.#report(new LfError("its lease was lost, so it may be handled twice"), receipt);
    }
  }

  /**
   * @param {api.Claimed[]} claims
   * @param {AbortSignal} handled
   * @param {() => void} onLost
   */
  async #renew(claims, handled, onLost) {
    const leaseMs = this.#leaseMs;
    while (
      await sleep(leaseMs / RENEWALS_PER_LEASE, true, { signal: handled }).catch(() => false)
    ) {
      const renew = () => this.#listen.renew(claims, { leaseMs });
      const held = await throughOutages(renew, { signal: handled }).catch((error) => {
        if (!(error instanceof AbortError)) this.#report(error);
      });
      if (held === 0) return onLost();
    }
  }

  /** @type {(error: unknown, receipt?: api.Receipt) => void} */
  #report(error, receipt) {
    try {
      if (this.#onError) return void this.#onError(error, receipt);
    } catch (failure) {
      console.error(failure);
    }
    const subject = `lf: listen ${this.#listen.name}${receipt ? `, receipt ${receipt.id}` : ""}:`;
    console.error("%s", subject, error instanceof LfError && !receipt ? error.message : error);
  }
}
