// Requests to one of the host's doors.

/** @import { IncomingMessage } from "node:http" */
/** @import { Socket } from "node:net" */

import { Agent, request } from "node:http";
import { explain, ModuleError, ownFault } from "./errors.mjs";

/** The host closes a connection after 10 s. Dropping it well before means none closes under a write. */
const IDLE_MS = 4000;
/** The host bounds its own work, so this ends only a wait on one that has frozen. */
const PATIENCE_MS = 3_600_000;
const MOST_CONNECTIONS = 64;

const DOORS = "/api/public/adapter/";
/** Refusals that are the error's code, for a handler to recover from. */
const OWN_CODES = ["browser_slot_empty", "ocr_slot_empty", "unsupported_type"];

/**
 * What the URLs of the host's doors start with, if there is a host. The kv door's has the install's
 * name; a host that gives none knows the module by the name that it declared.
 * @param {string} declared
 */
export function hostDoors(declared) {
  const { LF_KV_URL: kv, LF_HOST_URL: host } = process.env;
  if (kv?.includes(DOORS) && kv.endsWith("/kv")) return kv.slice(0, -"/kv".length);
  return host ? host.replace(/\/+$/, "") + DOORS + declared : undefined;
}

export class Door {
  #agent = new Agent({ keepAlive: true, timeout: IDLE_MS, maxSockets: MOST_CONNECTIONS });
  /** @type {WeakMap<Socket, number>} */
  #lastUsed = new WeakMap();

  /** @param {string} name */
  constructor(name) {
    this.name = name;
  }

  /**
   * This door's URL at the host.
   * @param {string} declared The manifest's name for the module.
   * @param {string} purpose
   */
  atHost(declared, purpose) {
    const doors = hostDoors(declared);
    if (doors) return `${doors}/${this.name}`;
    const message = `no host to ${purpose}: LF_HOST_URL is not set; run the module under \`lf up\``;
    throw new ModuleError("host_unavailable", message);
  }

  /**
   * Sends `body` once, and gives the answer's text.
   * @param {string} url
   * @param {string | undefined} bearer
   * @param {string} body
   * @param {AbortSignal} [signal]
   */
  async post(url, bearer, body, signal) {
    return this.check(await this.send(url, bearer, body, signal));
  }

  /**
   * @param {string} url
   * @param {string | undefined} bearer
   * @param {string} body
   * @param {AbortSignal} [signal]
   */
  send(url, bearer, body, signal) {
    return this.#exchange(url, bearer, body, signal).catch((cause) => {
      throw this.failure(`did not answer: ${explain(cause)}`, true);
    });
  }

  /**
   * Gives the text of a reply, unless that is a refusal.
   * @param {{ status: number, text: string }} reply
   */
  check({ status, text }) {
    if (status >= 200 && status < 300) return text;
    const { word, said, retryable, retryAfter } = refusal(text);
    const throttled = typeof retryAfter === "number" && retryAfter >= 0;
    const error = this.failure(
      `refused: ${said || `status ${status}`}`,
      throttled || (retryable ?? status >= 500),
    );
    if (OWN_CODES.includes(word)) throw new ModuleError(word, error.message);
    if (throttled) error.quietMs = retryAfter * 1000;
    throw error;
  }

  /**
   * The door's own word is not the code: to a host, `unauthorized` means a refused credential.
   * @param {string} what
   * @param {boolean} retryable
   */
  failure(what, retryable) {
    return ownFault(`the ${this.name} door ${what}`, retryable);
  }

  /**
   * @param {string} url
   * @param {string | undefined} bearer
   * @param {string} body
   * @param {AbortSignal} [signal]
   */
  async #exchange(url, bearer, body, signal) {
    this.#dropStale();
    const headers = { "content-type": "application/json", authorization: `Bearer ${bearer ?? ""}` };
    /** @type {IncomingMessage} */
    const response = await new Promise((resolve, reject) => {
      const options = { method: "POST", agent: this.#agent, headers, signal, timeout: PATIENCE_MS };
      const sent = request(url, options, resolve).on("error", reject);
      sent
        .on("timeout", () => sent.destroy(new Error("the host was silent for an hour")))
        .end(body);
    });
    const { socket } = response;
    this.#lastUsed.delete(socket);
    let text = "";
    for await (const chunk of response.setEncoding("utf8")) text += chunk;
    this.#lastUsed.set(socket, performance.now());
    return { status: response.statusCode ?? 0, text };
  }

  /** The agent's own timer cannot fire while a handler blocks the thread. */
  #dropStale() {
    const now = performance.now();
    for (const socket of Object.values(this.#agent.freeSockets).flat()) {
      if (socket && now - (this.#lastUsed.get(socket) ?? now) >= IDLE_MS) socket.destroy();
    }
  }
}

/** @param {string} text The body of a refusal. */
function refusal(text) {
  try {
    const { error, message, retryable, retryAfter, issues = [] } = JSON.parse(text);
    let said = [error, message].filter(Boolean).join(": ");
    for (const issue of issues) said += `; ${issue.path}: ${issue.message}`;
    return { word: error, said, retryable, retryAfter };
  } catch {
    return {};
  }
}
