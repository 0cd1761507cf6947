// Checks what a module sends, by the shapes that a host checks it by.

/** @import { Fields } from "@lf/kit" */
/** @import { Fault, Shape } from "../shape.mjs" */

import { readFileSync } from "node:fs";
import { check } from "../shape.mjs";

const text = readFileSync(new URL("outputs.json", import.meta.url), "utf8");
/** @type {Record<string, Shape>} An event, an arrival, and the result of each method. */
const { event: EVENT, arrival: ARRIVAL, ...RESULTS } = JSON.parse(text);

/** @type {(method: string, result: any) => Fault | undefined} */
export function checkResult(method, result) {
  if (!Object.hasOwn(RESULTS, method)) return undefined;
  const hasArrivals = ["poll", "preprocessInbound", "checkInbound"].includes(method);
  const fault = check(RESULTS[method], result, "result");
  return fault ?? (hasArrivals ? checkArrivals(result.arrivals ?? []) : undefined);
}

/** @param {unknown[]} events */
export const checkEvents = (events) => checkList("events", EVENT, events);

/** @param {unknown[]} keys */
export const checkKeys = (keys) => checkList("keys", { is: "text" }, keys);

/** @type {(arrivals: Fields[]) => Fault | undefined} */
export function checkArrivals(arrivals) {
  const fault = checkList("arrivals", ARRIVAL, arrivals);
  if (fault) return fault;
  for (const [index, arrival] of arrivals.entries()) {
    const needed = arrival.gone ? ["edge", "key"] : ["edge", "landing", "identity"];
    const missing = needed.find((key) => !arrival[key]);
    if (missing) return { path: `arrivals[${index}].${missing}`, problem: "missing or empty" };
  }
}

/** @type {(name: string, of: Shape, items: unknown[]) => Fault | undefined} */
function checkList(name, of, items) {
  const fault = check({ is: "list", of }, items, "");
  return fault && { ...fault, path: name + fault.path };
}
