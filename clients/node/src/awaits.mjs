// Waiting for a record or an event.

/** @import * as api from "@lf/client" */
/** @import { Transport } from "./transport.mjs" */

import { throughOutages } from "./retry.mjs";
import { duration, segment } from "./transport.mjs";

const ROUTE = "/v1/awaits";
const WAIT_MS = 30_000;

/** @type {(transport: Transport) => api.Awaits} */
export function createAwaits(transport) {
  /** @type {api.Awaits["get"]} */
  function get(id, { waitMs = 0, signal } = {}) {
    const request = { query: { wait: duration(waitMs) }, signal, withinMs: waitMs };
    return transport.send("GET", `${ROUTE}/${segment(id)}`, request);
  }

  return {
    get,
    create: (request) =>
      transport.send("POST", ROUTE, { json: { ...request, timeout: duration(request.timeout) } }),
    cancel: (id) => transport.send("DELETE", `${ROUTE}/${segment(id)}`),
    list: (query) => transport.paginate(ROUTE, "awaits", { query: { ...query } }),

    async wait(id, { signal } = {}) {
      for (;;) {
        const found = await throughOutages(() => get(id, { waitMs: WAIT_MS, signal }), { signal });
        if (found.status !== "pending") return found;
      }
    },
  };
}
