// Telling the host that something happened, through its emit and wake doors.

import { setTimeout as sleep } from "node:timers/promises";
import { Door } from "./door.mjs";
import { ownFault } from "./errors.mjs";
import { stringify } from "./json.mjs";

const MOST_ITEMS = 1000;
/** A door's 1 MB, less room for what surrounds the items. */
const MOST_BYTES = 1_000_000 - 16;
/** How long one batch is tried for. */
const PATIENCE_MS = 30_000;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 4000;

class Push {
  #name;
  #list;
  #door;

  /**
   * @param {string} name
   * @param {string} list The key that holds the items in a body.
   */
  constructor(name, list) {
    this.#name = name;
    this.#list = list;
    this.#door = new Door(name);
  }

  /**
   * Sends the items in order, and adds up what the door accepted.
   * @param {string} install
   * @param {readonly unknown[]} items
   */
  async send(install, items) {
    const list = this.#list;
    const url = this.#door.atHost(install, `send ${list} to`);
    let sent = 0;
    let accepted = 0;
    for (const batch of this.#batches(items)) {
      accepted += await this.#persist(url, `{"${list}":[${batch.join(",")}]}`).catch((error) => {
        if (sent) error.message = `after ${sent} ${list} were sent: ${error.message}`;
        throw Object.assign(error, { data: { sent } });
      });
      sent += batch.length;
    }
    return accepted;
  }

  /**
   * All are made before any is sent, so that an item which fits none stops them all.
   * @param {readonly unknown[]} items
   */
  #batches(items) {
    if (!Array.isArray(items)) throw ownFault(`${this.#name}: give an array of ${this.#list}`);
    /** @type {string[][]} */
    const batches = [];
    let filled = 0;
    for (const [index, item] of items.entries()) {
      const text = stringify(item) ?? "null";
      const size = Buffer.byteLength(text) + 1;
      if (size > MOST_BYTES) {
        throw ownFault(`${this.#list}[${index}] is over 1 MB, so none were sent`);
      }
      const last = batches.at(-1);
      if (last && last.length < MOST_ITEMS && filled + size <= MOST_BYTES) {
        last.push(text);
        filled += size;
      } else {
        batches.push([text]);
        filled = size;
      }
    }
    return batches;
  }

  /**
   * Sends `body` until the door takes it, refuses it for good, or the time is up.
   * @param {string} url
   * @param {string} body
   */
  async #persist(url, body) {
    const deadline = performance.now() + PATIENCE_MS;
    const signal = AbortSignal.timeout(PATIENCE_MS);
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      const answer = await this.#door
        .post(url, process.env.LF_HOST_TOKEN, body, signal)
        .catch((error) => {
          if (!error.retryable || performance.now() + pause >= deadline) throw error;
        });
      if (answer !== undefined) return this.#count(answer);
      await sleep(pause * (0.5 + Math.random() / 2));
    }
  }

  /**
   * @param {string} answer
   * @returns {number}
   */
  #count(answer) {
    const accepted = JSON.parse(answer)?.accepted;
    if (Number.isInteger(accepted)) return accepted;
    throw this.#door.failure("answered with no `accepted`", true);
  }
}

export const emit = new Push("emit", "events");
export const wake = new Push("wake", "keys");
