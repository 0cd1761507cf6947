// Reads and writes the install's state, which the host keeps.

/** @import { Kv } from "@lf/kit" */
/** @import { Host } from "./host.mjs" */

import { setTimeout as sleep } from "node:timers/promises";
import { backoff } from "./backoff.mjs";
import { Door } from "./door.mjs";
import { excerpt, ModuleError } from "./errors.mjs";
import { memberText, parse, stringify } from "./json.mjs";

const FIRST_RETRY_MS = 2;
const MAX_RETRY_MS = 50;

const door = new Door("kv");

/**
 * @param {Host} host
 * @param {{ op: string, [key: string]: unknown }} body
 * @param {Record<string, string | undefined>} [texts] More members, as JSON text.
 */
async function post(host, body, texts = {}) {
  const { LF_KV_URL, LF_HOST_TOKEN } = host.env;
  if (!LF_KV_URL) {
    throw new ModuleError(
      "kv_unavailable",
      "kv is unavailable: LF_KV_URL is not set; run the module under `lf up`, or under `lf serve-module` with MODULE_STATE_DIR set",
    );
  }
  const members = Object.entries(texts).map(([name, text]) => (text ? `,"${name}":${text}` : ""));
  return door.post(LF_KV_URL, LF_HOST_TOKEN, `${stringify(body).slice(0, -1)}${members.join("")}}`);
}

/**
 * @param {string} key
 * @param {unknown} value
 */
function valueText(key, value) {
  const text = stringify(value);
  if (text !== undefined) return text;
  throw new TypeError(`kv: no value given for "${excerpt(key)}"; give JSON, or delete the key`);
}

/**
 * @param {Host} host
 * @param {string} key
 * @param {string | undefined} expected JSON text, or `undefined` for an unset key.
 * @param {unknown} value
 * @returns {Promise<boolean>}
 */
async function swap(host, key, expected, value) {
  const texts = { expected, value: valueText(key, value) };
  return parse(await post(host, { op: "compareAndSet", key }, texts)).wrote;
}

/**
 * Returns a key's value as JSON text, or `undefined` if the key is unset.
 * @param {Host} host
 * @param {string} key
 */
async function read(host, key) {
  const answer = await post(host, { op: "get", key });
  return JSON.parse(answer).found ? (memberText(answer, "value") ?? "null") : undefined;
}

/** @type {(host: Host) => Kv} */
export const createKv = (host) => ({
  get available() {
    return Boolean(host.env.LF_KV_URL);
  },

  async get(key) {
    const { found, value = null } = parse(await post(host, { op: "get", key }));
    return found ? value : undefined;
  },

  async set(key, value) {
    await post(host, { op: "set", key }, { value: valueText(key, value) });
  },

  async delete(key) {
    return parse(await post(host, { op: "delete", key })).deleted;
  },

  async list(prefix) {
    const pages = [];
    let after;
    do {
      const page = parse(await post(host, { op: "list", prefix, after }));
      pages.push(page.entries);
      after = page.next;
    } while (typeof after === "string");
    return pages.flat();
  },

  async compareAndSet(key, expected, value) {
    return swap(host, key, stringify(expected), value);
  },

  async update(key, change) {
    for (let attempt = 0; ; attempt++) {
      // Compare with the original text, because a rounded number would never match.
      const text = await read(host, key);
      const value = await change(text === undefined ? undefined : parse(text));
      if (await swap(host, key, text, value)) return value;
      await sleep(backoff(attempt, FIRST_RETRY_MS, MAX_RETRY_MS));
    }
  },
});
