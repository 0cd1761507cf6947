// The doors of a fake host. They keep what a module sends, and refuse what a host would refuse.

/** @import { Json } from "@lf/kit" */
/** @import { Activity, TestOptions } from "@lf/kit/testing" */
/** @import { Manifest } from "../module.mjs" */
/** @import { Fault } from "../shape.mjs" */

import { HttpError } from "../errors.mjs";
import { answerKv } from "./kv.mjs";
import { checkArrivals, checkEvents, checkKeys } from "./outputs.mjs";

/** @typedef {Record<string, (body: any) => unknown>} Doors The answer to a body, by door. */

/** @type {(activity: Activity, manifest: Manifest, options: TestOptions) => Doors} */
export const fakeDoors = (activity, manifest, { models, ocr, browser }) => ({
  kv: (body) => answerKv(activity.kv, body),

  emit({ events, using }) {
    refuseIfAny(checkEvents(events));
    activity.emitted.push(...withConnection(events, using));
    return { accepted: events.length };
  },

  wake({ keys = [], arrivals = [], using }) {
    refuseIfAny(checkKeys(keys) ?? checkArrivals(arrivals));
    activity.woken.push(...keys);
    activity.arrived.push(...withConnection(arrivals, using));
    return { accepted: keys.length + arrivals.length };
  },

  limits({ op, retryAfterMs }) {
    if (op === "throttle") activity.throttles.push(retryAfterMs);
    return op === "acquire" ? { outcome: "granted", permit: String(++activity.permits) } : {};
  },

  plugins({ params }) {
    activity.invalidated.push(params);
    return { result: null };
  },

  async models(request) {
    if (!manifest.hostModels) throw new HttpError(403, "forbidden", "declare `hostModels`");
    if (!models) throw emptySlot("models");
    return { cost: [], ...(await models(request)) };
  },

  async ocr(request) {
    if (!ocr) throw emptySlot("ocr");
    const bytes = Buffer.from(request.bytes, "base64");
    return { pages: 1, cost: [], ...(await ocr({ ...request, bytes })) };
  },

  async browser({ method, params }) {
    if (!browser) throw emptySlot("browser");
    if (method === "browser.page") return { ok: true, result: await browser(params) };
    return { ok: true, result: method === "browser.open" ? { session: crypto.randomUUID() } : {} };
  },
});

/** @param {Fault | undefined} fault */
function refuseIfAny(fault) {
  if (fault) throw new HttpError(400, "bad_request", `${fault.path}: ${fault.problem}`);
}

/** @type {(items: Json[], using?: string) => Json[]} */
const withConnection = (items, using) => items.map((item) => (using ? { ...item, using } : item));

/** @param {string} slot */
const emptySlot = (slot) =>
  new HttpError(404, `${slot}_slot_empty`, `give \`testModule\` the option \`${slot}\``);
