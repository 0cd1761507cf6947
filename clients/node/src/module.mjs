// The requests that are about one module: calls, records, files and state.

/** @import * as api from "@lf/client" */
/** @import { Transport } from "./transport.mjs" */

import { CallError } from "./errors.mjs";
import { download } from "./files.mjs";
import { createKv } from "./kv.mjs";
import { walk } from "./pages.mjs";
import { duration, segment, successOf } from "./transport.mjs";

/** The statuses with which a write reports a failed call. */
const WRITE_FAILURES = [400, 409, 502, 503];

/**
 * @param {Transport} transport
 * @param {string} name
 * @param {api.ModuleOptions} options
 * @returns {api.Module}
 */
export function createModule(transport, name, { using, run, timeout, signal }) {
  const route = `/v1/modules/${segment(name)}`;
  const query = { using, run, timeout: duration(timeout) };
  const withinMs = typeof timeout === "number" ? timeout : undefined;

  /** @type {api.Module["call"]} */
  async function call(method, params = {}) {
    const request = { json: { method, params }, headers: { prefer: "fill" }, signal, withinMs };
    const answer = await transport.exchange("POST", route, { ...request, query });
    const { ok, result, error, retryAfter } = successOf(answer);
    if (!ok) throw new CallError({ ...error, retryAfter }, answer.callId);
    return result ?? null;
  }

  /** @type {api.Module["catalog"]} */
  const catalog = () => transport.send("GET", `${route}/catalog`, { query, signal });

  return {
    name,
    call,
    catalog,
    kv: createKv(transport, `${route}/kv`, signal),
    plugin: (name, config) => call("invokePlugin", { name, config }),
    read: (recordType, externalId) => call("readRecord", { recordType, externalId }),
    related: (position, fieldId, hints) => walk(call, { ...hints, position, fieldId }),
    open: (ref) => download(transport, { ref, module: name, using }, signal),

    async *list(recordType, hints) {
      yield* walk(call, { ...hints, fieldId: collectionOf(await catalog(), recordType) });
    },

    async write(json) {
      const answer = await transport.exchange("POST", `${route}/write`, { json, query, signal });
      const { status, body } = answer;
      if (!WRITE_FAILURES.includes(status) || !body?.error || !body.message)
        return successOf(answer);
      throw new CallError({ ...body, code: body.error }, answer.callId);
    },
  };
}

/** @type {(catalog: api.Catalog, name: string) => string} */
function collectionOf({ module, types }, name) {
  const readable = types.filter((type) => type.readable);
  const type =
    readable.find((type) => type.displayName === name) ??
    readable.find((type) => type.typeId === name);
  if (type) return type.collectionName ?? type.displayName;
  const names = readable.map((type) => type.displayName).join(", ") || "none";
  const message = `${module} cannot list \`${name}\`; the types that it lists are: ${names}`;
  throw new CallError({ code: "bad_request", message, dispatched: false });
}
