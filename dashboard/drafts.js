// Builds example requests from a module's catalog.

/** @import { Catalog } from "./types.js" */

import { route } from "./api.js";

/** @typedef {{ group: string, label: string, path: string, body: object }} Draft */

/** @param {unknown} type */
function blank(type) {
  const name = String(type);
  if (["number", "int"].includes(name)) return 0;
  if (["boolean", "bool"].includes(name)) return false;
  if (name.startsWith("list")) return [];
  return name.startsWith("map") || name === "json" ? {} : "";
}

/**
 * @param {string} module
 * @param {Catalog} [catalog] Without a catalog, only `manifest` is listed.
 * @returns {Draft[]}
 */
export function drafts(module, catalog) {
  /** @type {(group: string, label: string, method: string, params: object) => Draft} */
  const call = (group, label, method, params) => ({
    group,
    label,
    path: route`modules/${module}`,
    body: { method, params },
  });
  const all = [call("Module", "manifest", "manifest", {})];
  for (const type of catalog?.types ?? []) {
    const { typeId, displayName: recordType, readable, writable, fields } = type;
    /** @type {(method: string, params: object) => void} */
    const add = (method, params) =>
      all.push(call(recordType, `${method} ${recordType}`, method, params));
    const required = fields.filter((field) => field.required && field.writable);
    const entries = required.map((field) => [field.displayName, blank(field.kind)]);
    const values = Object.fromEntries(entries);
    add("describe", { typeId });
    if (readable) add("getRelated", { fieldId: type.collectionName ?? recordType, limit: 10 });
    if (readable) add("readRecord", { recordType, externalId: "" });
    if (writable) add("createRecord", { recordType, fields: values });
    if (writable) add("updateRecord", { recordType, externalId: "", fields: values });
  }
  for (const { name, spec } of catalog?.plugins ?? []) {
    const config = (spec.requiredArgs ?? []).map((arg) => [arg, blank(spec.argTypes?.[arg])]);
    all.push(call("Plugins", name, "invokePlugin", { name, config: Object.fromEntries(config) }));
  }
  for (const { name, input } of catalog?.actions ?? []) {
    const values = input.filter((arg) => arg.required).map((arg) => [arg.name, blank(arg.type)]);
    all.push({
      group: "Actions",
      label: name,
      path: route`actions/${name}`,
      body: { input: Object.fromEntries(values) },
    });
  }
  return all;
}
