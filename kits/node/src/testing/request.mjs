// Builds a request as a host would send it.

/** @import { Fields } from "@lf/kit" */
/** @import { TestModule } from "@lf/kit/testing" */
/** @import { Manifest } from "../module.mjs" */

const WRITES = ["createRecord", "updateRecord", "deleteRecord", "linkRecords", "unlinkRecords"];
const WALKS = ["getRelated", "iterateRelatedPage", "iterateRelated"];

/**
 * Adds the params that `lf call` adds.
 * @param {Manifest} manifest
 * @param {string} method
 * @param {Fields} params
 * @returns {Fields}
 */
export function fillParams({ adapterType }, method, params) {
  if (WRITES.includes(method)) {
    const occurredAt = new Date().toISOString();
    return { mutationContext: { source: { type: "structured_input" }, occurredAt }, ...params };
  }
  const root = { recordType: "meta", identity: { kind: "unstable" } };
  const position = { adapterType, ...(params.position ?? root) };
  if (WALKS.includes(method)) return { direction: "outgoing", ...params, position };
  if (method === "edgesFrom") return { ...params, position };
  if (method === "getFieldValue" && params.position) return { ...params, position };
  if (method === "resolveEntity") return { candidates: [], constraints: { any: [] }, ...params };
  if (method === "poll" && !params.edge) return { config: {}, ...params };
  return params;
}

/**
 * Throws if the test gives the module what no host would: a host passes on only what is declared.
 * @param {Manifest} manifest
 * @param {Pick<TestModule, "settings" | "credential">} install
 */
export function checkDeclared(manifest, { settings, credential }) {
  /** @type {(name: string, key: string, declared?: { name: string }[]) => void} */
  const mustDeclare = (name, key, declared) => {
    if (declared?.some((entry) => entry.name === name)) return;
    throw new TypeError(`no host would send "${name}"; declare it in the module's \`${key}\``);
  };
  const fields = [...(manifest.settings ?? []), ...(manifest.positionArgs ?? [])];
  for (const name of Object.keys(settings)) mustDeclare(name, "settings", fields);
  if (credential) mustDeclare(credential.name, "credentials", manifest.credentials);
}
