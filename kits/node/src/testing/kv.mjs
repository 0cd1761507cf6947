// Answers the kv door from a `Map`, within the host's limits.

/** @import { Fields } from "@lf/kit" */

import { isDeepStrictEqual } from "node:util";
import { HttpError } from "../errors.mjs";
import { parse, stringify } from "../json.mjs";

const MAX_KEY_BYTES = 1 << 10;
const MAX_VALUE_BYTES = 256 << 10;

/** @type {(entries: Map<string, unknown>, body: Fields) => object} */
export function answerKv(entries, { op, key, value, expected, prefix }) {
  if (op === "list") {
    const keys = [...entries.keys()].filter((key) => key.startsWith(prefix ?? ""));
    keys.sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    return { entries: keys.map((key) => ({ key, value: entries.get(key) })) };
  }
  if (typeof key !== "string") throw new HttpError(400, "bad_request", "key: expected a string");
  checkSize("key", key, MAX_KEY_BYTES);
  if (op === "get") return { found: entries.has(key), value: entries.get(key) };
  if (op === "delete") return { deleted: entries.delete(key) };
  checkSize("value", stringify(value), MAX_VALUE_BYTES);
  // A test may have stored a value that JSON changes, such as a `Date`.
  const held = entries.has(key) ? parse(stringify(entries.get(key))) : undefined;
  const wrote = op === "set" || isDeepStrictEqual(held, expected);
  if (wrote) entries.set(key, value);
  return { wrote };
}

/** @type {(what: string, text: string, max: number) => void} */
function checkSize(what, text, max) {
  if (Buffer.byteLength(text) <= max) return;
  throw new HttpError(413, "payload_too_large", `a ${what} holds at most ${max >> 10} KiB`);
}
