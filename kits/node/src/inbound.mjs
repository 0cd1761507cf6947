// Helpers for `checkInbound`: a reader for the provider's request, and the answers.

/** @import * as Kit from "@lf/kit" */

import { ModuleError } from "./errors.mjs";
import { parse } from "./json.mjs";

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** @type {typeof Kit.inboundRequest} */
export function inboundRequest({ request: { method, path, query, headers, body } }) {
  const bytes = Buffer.from(body, "base64");
  // Node's decoder skips invalid characters, so compare a round trip.
  if (bytes.toString("base64") !== body) {
    throw ModuleError.badRequest("request.body", "expected base64");
  }
  const byName = new Map(Object.entries(headers));
  return {
    method,
    path,
    header: (name) => byName.get(name.toLowerCase()),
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
 * The result has no prototype, so a name such as `constructor` is found only if it was sent.
 * @param {string} encoded
 * @returns {Record<string, string>}
 */
function firstValues(encoded) {
  const values = Object.create(null);
  for (const [name, value] of new URLSearchParams(encoded)) values[name] ??= value;
  return values;
}

/** @type {typeof Kit.accepted} */
export const accepted = (events, options) => ({ outcome: "accepted", events, ...options });

/** @type {typeof Kit.refused} */
export const refused = (status) => ({ outcome: "refused", status });

/** @type {typeof Kit.reply} */
export const reply = (status, body) => ({
  outcome: "reply",
  status,
  ...(typeof body === "string" ? { text: body } : { json: body ?? undefined }),
});

/** @type {typeof Kit.replyHtml} */
export const replyHtml = (status, html) => ({ outcome: "reply", status, html });
