// Defining listens, and claiming and settling their receipts.

/** @import * as api from "@lf/client" */
/** @import { Transport } from "./transport.mjs" */

import { Consumer } from "./consumer.mjs";
import { duration, segment } from "./transport.mjs";

const ROUTE = "/v1/listens";

/** @param {api.ListenDefinition} definition */
const bodyOf = (definition) => ({ ...definition, every: duration(definition.every) });

/** @type {(transport: Transport) => api.Listens} */
export const createListens = (transport) => ({
  create: (definition) => transport.send("POST", ROUTE, { json: bodyOf(definition) }),
  list: (query) => transport.paginate(ROUTE, "listens", { query: { ...query } }),
});

/** @type {(transport: Transport, name: string) => api.Listen<any>} */
export function createListen(transport, name) {
  const route = `${ROUTE}/${segment(name)}`;

  /** @type {(verb: string, receipts: readonly api.Claimed[], more?: object) => Promise<number>} */
  async function settle(verb, receipts, more) {
    const json = { claims: receipts.map((receipt) => receipt.claim), ...more };
    return (await transport.send("POST", `${route}/${verb}`, { json, withinMs: 0 })).settled;
  }

  /** @type {api.Listen} */
  const listen = {
    name,
    put: (definition) => transport.send("PUT", route, { json: bodyOf(definition) }),
    get: () => transport.send("GET", route),
    delete: async () => (await transport.send("DELETE", route)).deleted,
    signingKey: async () => (await transport.send("GET", `${route}/key`)).key,

    async claim({ signal, ...json } = {}) {
      const request = { json, signal, withinMs: json.waitMs ?? 0 };
      return (await transport.send("POST", `${route}/claim`, request)).receipts;
    },
    ack: (receipts) => settle("ack", receipts),
    nack: (receipts, error) => settle("nack", receipts, { error }),
    renew: (receipts, options) => settle("renew", receipts, options),
    consume: (handler, options = {}) => new Consumer(listen, handler, options).run(options),
  };
  return listen;
}
