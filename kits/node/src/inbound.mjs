// For a module that checks its provider's requests itself: reading one, and the three answers.

/** @import * as Kit from "@lf/kit" */

import { ModuleError } from "./errors.mjs";
import { parse } from "./json.mjs";

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** @type {typeof Kit.inboundRequest} */
export function inboundRequest({ request: { method, path, query, headers, body } }) {
  const bytes = Buffer.from(body, "base64");
  // Node's decoder skips what it cannot read.
  if (bytes.toString("base64") !== body) {
    throw ModuleError.badRequest("request.body", "expected base64");
  }
  const named = new Map(Object.entries(headers));
  return {
    method,
    path,
    header: (name) => named.get(name.toLowerCase()),
    bytes: () => bytes,
    text: () => bytes.toString(),
    json() {
      try {
        return parse(utf8.decode(bytes));
      } catch {
        return undefined;
      }
    },
    form: () => firstValues(bytes.toString()),
    query: () => firstValues(query ?? ""),
  };
}

/**
 * With no prototype, so that a field which was not sent is never found.
 * @param {string} encoded
 * @returns {Record<string, string>}
 */
function firstValues(encoded) {
  const values = Object.create(null);
  for (const [name, value] of new URLSearchParams(encoded)) values[name] ??= value;
  return values;
}

/** @type {typeof Kit.accepted} */
export const accepted = (events, more) => ({ outcome: "accepted", events, ...more });

/** @type {typeof Kit.refused} */
export const refused = (status) => ({ outcome: "refused", status });

/** @type {typeof Kit.reply} */
export const reply = (status, body) => ({
  outcome: "reply",
  status,
  ...(typeof body === "string" ? { text: body } : { json: body ?? undefined }),
});
