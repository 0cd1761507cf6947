// Asking the host's `models`, `ocr` and `browser` slots, at the cost of the call that asks.

/** @import { Context, Json } from "@lf/kit" */
/** @import { Extras } from "./extras.mjs" */

import { Door } from "./door.mjs";
import { ModuleError, ownFault } from "./errors.mjs";
import { parse, stringify } from "./json.mjs";

const doors = { models: new Door("models"), ocr: new Door("ocr"), browser: new Door("browser") };

/**
 * @param {string} install
 * @param {string} cacheScopeId
 * @param {Extras} extras
 * @returns {Pick<Context, "models" | "ocr" | "browser">}
 */
export function slots(install, cacheScopeId, extras) {
  /**
   * @param {Door} door
   * @param {object} params
   */
  async function ask(door, params) {
    const url = door.atHost(install, `ask for ${door.name}`);
    const reply = await door.send(url, process.env.LF_HOST_TOKEN, stringify(params));
    extras.chargeAsIn(jsonIn(reply.text));
    return parse(door.check(reply));
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  async function browse(method, params) {
    const { LF_BROWSER_URL, LF_BROWSER_TOKEN } = process.env;
    if (!LF_BROWSER_URL) {
      throw new ModuleError(
        "browser_slot_empty",
        "no browser: LF_BROWSER_URL is not set; name a module as `browser` under `core:` in lf.yaml",
      );
    }
    const envelope = stringify({ protocolVersion: "2", method, cacheScopeId, params });
    const answer = parse(await doors.browser.post(LF_BROWSER_URL, LF_BROWSER_TOKEN, envelope));
    extras.chargeAsIn(answer);
    if (!answer.ok) throw browserFailure(method, answer.error);
    extras.chargeAsIn(answer.result);
    return answer.result;
  }

  return {
    models: (call) => ask(doors.models, call),
    ocr({ bytes, ...read }) {
      const base64 = typeof bytes === "string" ? bytes : Buffer.from(bytes).toString("base64");
      return ask(doors.ocr, { bytes: base64, ...read });
    },
    browser: {
      async open(options = {}) {
        const { session } = await browse("browser.open", options);
        return {
          page: (op, ...args) => browse("browser.page", { session, op, args }),
          at: (locator, op, ...args) => browse("browser.page", { session, op, args, locator }),
          close: () => browse("browser.close", { session }),
        };
      },
    },
  };
}

/** @param {string} text */
function jsonIn(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The browser's code is kept, unless a host would take it to mean this call's own credential.
 * @param {string} method
 * @param {Json} error
 */
function browserFailure(method, { code, message, retryable }) {
  return code === "unauthorized" || code === "credential_refused"
    ? ownFault(`${method}: ${message}`, retryable)
    : new ModuleError(code, `${method}: ${message}`, { retryable });
}
