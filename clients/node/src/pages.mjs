// Walks an edge, a page at a time.

/** @import * as api from "@lf/client" */

import { createHash } from "node:crypto";
import { CallError } from "./errors.mjs";
import { stringify } from "./json.mjs";

const MAX_PAGES = 10_000;
const PAGING_METHODS = ["iterateRelatedPage", "iterateRelated"];

/**
 * Asks for a page only once the last has been read.
 * @param {api.Module["call"]} call
 * @param {object} params
 * @returns {AsyncGenerator<api.FoundRecord<any>, void>}
 */
export async function* walk(call, params) {
  let { method, page } = await firstPage(call, params);
  // A cursor may be of any size, so only its digest is kept.
  const digests = new Set();
  for (let number = 1; ; number++) {
    yield* page.items.map(recordOf);
    const cursor = page.nextCursor ?? undefined;
    if (cursor === undefined) return;
    digests.add(createHash("sha256").update(stringify(cursor)).digest("base64"));
    if (digests.size < number || number === MAX_PAGES) {
      const problem =
        digests.size < number
          ? `page ${number} repeated a cursor; the module must leave \`nextCursor\` out of its last page`
          : `the walk goes past ${MAX_PAGES} pages; narrow it, or have the module give larger pages`;
      throw new CallError({ code: "invalid_result", message: `${method}: ${problem}` });
    }
    page = await call(method, { ...params, cursor });
  }
}

/**
 * Paging is optional for a module. Every adapter has `getRelated`, which gives all at once.
 * @type {(call: api.Module["call"], params: object) => Promise<{ method: string, page: any }>}
 */
async function firstPage(call, params) {
  for (const method of PAGING_METHODS) {
    try {
      return { method, page: await call(method, params) };
    } catch (error) {
      if (!(error instanceof CallError && error.code === "method_not_implemented")) throw error;
    }
  }
  return { method: "getRelated", page: { items: await call("getRelated", params) } };
}

/** @type {(item: { position: api.Position }) => api.FoundRecord} */
function recordOf(item) {
  const { recordType, identity } = item.position;
  return { ...item, externalId: identity.recordId, recordType, fields: identity.data ?? {} };
}
