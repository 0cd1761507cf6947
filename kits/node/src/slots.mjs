// Calls the host's `models`, `ocr` and `browser` slots, and adds their cost to the answer.

/** @import { Context, Json } from "@lf/kit" */
/** @import { Extras } from "./extras.mjs" */
/** @import { Host } from "./host.mjs" */

import { Door } from "./door.mjs";
import { internalError, ModuleError } from "./errors.mjs";
import { parse, stringify } from "./json.mjs";

const doors = { models: new Door("models"), ocr: new Door("ocr"), browser: new Door("browser") };

/**
 * @param {Host} host
 * @param {string} cacheScopeId
 * @param {Extras} extras
 * @returns {Pick<Context, "models" | "ocr" | "browser">}
 */
export function slots(host, cacheScopeId, extras) {
  /**
   * @param {Door} door
   * @param {object} params
   */
  async function callSlot(door, params) {
    const url = door.url(host, `ask for ${door.name}`);
    const reply = await door.send(url, host.env.LF_HOST_TOKEN, stringify(params));
    extras.addCostOf(tryParse(reply.text));
    return parse(door.check(reply));
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  async function callBrowser(method, params) {
    const { LF_BROWSER_URL, LF_BROWSER_TOKEN } = host.env;
    if (!LF_BROWSER_URL) {
      throw new ModuleError(
        "browser_slot_empty",
        "no browser: LF_BROWSER_URL is not set; name a module as `browser` under `core:` in lf.yaml",
      );
    }
    const envelope = stringify({ protocolVersion: "2", method, cacheScopeId, params });
    const answer = parse(await doors.browser.post(LF_BROWSER_URL, LF_BROWSER_TOKEN, envelope));
    extras.addCostOf(answer);
    if (!answer.ok) throw browserError(method, answer.error);
    extras.addCostOf(answer.result);
    return answer.result;
  }

  return {
    models: (call) => callSlot(doors.models, call),
    ocr({ bytes, ...read }) {
      const base64 = typeof bytes === "string" ? bytes : Buffer.from(bytes).toString("base64");
      return callSlot(doors.ocr, { bytes: base64, ...read });
    },
    browser: {
      async open(options = {}) {
        const { session } = await callBrowser("browser.open", options);
        return {
          page: (op, ...args) => callBrowser("browser.page", { session, op, args }),
          at: (locator, op, ...args) => callBrowser("browser.page", { session, op, args, locator }),
          close: () => callBrowser("browser.close", { session }),
        };
      },
    },
  };
}

/** @param {string} text */
function tryParse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * Keeps the browser's code, unless a host would read it as a refused provider credential.
 * @param {string} method
 * @param {Json} error
 */
function browserError(method, { code, message, retryable }) {
  return code === "unauthorized" || code === "credential_refused"
    ? internalError(`${method}: ${message}`, retryable)
    : new ModuleError(code, `${method}: ${message}`, { retryable });
}
