// Sends events, arrivals and wake keys to the host in batches, with retries.

/** @import { Host } from "./host.mjs" */

import { setTimeout as sleep } from "node:timers/promises";
import { backoff } from "./backoff.mjs";
import { Door } from "./door.mjs";
import { internalError } from "./errors.mjs";
import { stringify } from "./json.mjs";

const MAX_BATCH_ITEMS = 1000;
/** A door accepts 1 MB, which includes the JSON around the items. */
const MAX_BATCH_BYTES = 1_000_000 - 16;
const RETRY_TIMEOUT_MS = 30_000;
const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 4000;

/**
 * Returns a function that sends items in order, and returns how many the door accepted.
 * @param {Door} door
 * @param {string} list The key that holds the items in a body.
 * @returns {(host: Host, items: readonly unknown[], using?: string) => Promise<number>}
 */
const batchSender = (door, list) => async (host, items, using) => {
  const url = door.url(host, `send ${list} to`);
  if (!Array.isArray(items)) throw internalError(`${door.name}: give an array of ${list}`);
  const connection = using === undefined || using === null ? "" : `,"using":${stringify(using)}`;
  let sent = 0;
  let accepted = 0;
  for (const batch of makeBatches(list, items)) {
    const body = `{"${list}":[${batch.join(",")}]${connection}}`;
    accepted += await postWithRetries(door, url, host.env.LF_HOST_TOKEN, body).catch((error) => {
      if (sent) error.message = `after ${sent} ${list} were sent: ${error.message}`;
      throw Object.assign(error, { data: { sent } });
    });
    sent += batch.length;
  }
  return accepted;
};

export const emit = batchSender(new Door("emit"), "events");
const wakeDoor = new Door("wake");
export const wake = batchSender(wakeDoor, "keys");
export const arrive = batchSender(wakeDoor, "arrivals");

/**
 * Builds every batch before any is sent, so that an oversized item sends nothing.
 * @param {string} list
 * @param {readonly unknown[]} items
 */
function makeBatches(list, items) {
  /** @type {string[][]} */
  const batches = [];
  let used = 0;
  for (const [index, item] of items.entries()) {
    const text = stringify(item) ?? "null";
    const size = Buffer.byteLength(text) + 1;
    if (size > MAX_BATCH_BYTES) {
      throw internalError(`${list}[${index}] is over 1 MB, so none were sent`);
    }
    const last = batches.at(-1);
    if (last && last.length < MAX_BATCH_ITEMS && used + size <= MAX_BATCH_BYTES) {
      last.push(text);
      used += size;
    } else {
      batches.push([text]);
      used = size;
    }
  }
  return batches;
}

/**
 * Sends `body` until the door accepts it, the error is not retryable, or time runs out.
 * @type {(door: Door, url: string, token: string | undefined, body: string) => Promise<number>}
 */
async function postWithRetries(door, url, token, body) {
  const deadline = performance.now() + RETRY_TIMEOUT_MS;
  const signal = AbortSignal.timeout(RETRY_TIMEOUT_MS);
  for (let attempt = 0; ; attempt++) {
    const delay = backoff(attempt, FIRST_RETRY_MS, MAX_RETRY_MS);
    const answer = await door.post(url, token, body, signal).catch((error) => {
      if (!error.retryable || performance.now() + delay >= deadline) throw error;
    });
    if (answer !== undefined) {
      const accepted = JSON.parse(answer)?.accepted;
      if (Number.isInteger(accepted)) return accepted;
      throw door.error("answered with no `accepted`", true);
    }
    await sleep(delay);
  }
}
