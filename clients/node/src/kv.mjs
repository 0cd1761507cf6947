// A module's key-value state.

/** @import * as api from "@lf/client" */
/** @import { Transport } from "./transport.mjs" */

import { setTimeout as sleep } from "node:timers/promises";
import { parse, stringify } from "./json.mjs";
import { pauseMs } from "./retry.mjs";

const FIRST_PAUSE_MS = 2;
const MAX_PAUSE_MS = 100;

/**
 * @param {Transport} transport
 * @param {string} route
 * @param {AbortSignal} [signal]
 * @returns {api.Kv}
 */
export function createKv(transport, route, signal) {
  /** @param {object} json */
  const post = (json) => transport.send("POST", route, { json, signal });

  /** @type {api.Kv} */
  const kv = {
    async get(key) {
      const { found, value = null } = await post({ op: "get", key });
      return found ? value : undefined;
    },

    async set(key, value) {
      await post({ op: "set", key, value: defined(value) });
    },

    delete: async (key) => (await post({ op: "delete", key })).deleted,

    async *list(prefix) {
      for (let page = await post({ op: "list", prefix }); ; ) {
        yield* page.entries;
        if (typeof page.next !== "string") return;
        page = await post({ op: "list", prefix, after: page.next });
      }
    },

    compareAndSet: async (key, expected, value) =>
      (await post({ op: "compareAndSet", key, expected, value: defined(value) })).wrote,

    async update(key, change) {
      // A lost race means that another writer has won, so the writers together always get on.
      for (let losses = 0; ; losses++) {
        const expected = await kv.get(key);
        // `change` gets a copy, since it may edit its argument.
        const value = await change(expected === undefined ? undefined : parse(stringify(expected)));
        if (await kv.compareAndSet(key, expected, value)) return value;
        await sleep(pauseMs(losses, FIRST_PAUSE_MS, MAX_PAUSE_MS));
      }
    },
  };
  return kv;
}

/** @param {unknown} value */
function defined(value) {
  if (value === undefined) throw new TypeError("kv takes a JSON value; to unset a key, delete it");
  return value;
}
