// Requests to one of the host's doors.

/** @import { IncomingMessage } from "node:http" */
/** @import { Socket } from "node:net" */

import { Agent, request } from "node:http";
import { explain, ownFault } from "./errors.mjs";

/** The host closes a connection after 10 s. Dropping it well before means none closes under a write. */
const IDLE_MS = 4000;
const MOST_CONNECTIONS = 64;

export class Door {
  #agent = new Agent({ keepAlive: true, timeout: IDLE_MS, maxSockets: MOST_CONNECTIONS });
  /** @type {WeakMap<Socket, number>} */
  #lastUsed = new WeakMap();
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  /**
   * Sends `body` once, and gives the answer's text.
   * @param {string} url
   * @param {string | undefined} bearer
   * @param {string} body
   * @param {AbortSignal} [signal]
   */
  async post(url, bearer, body, signal) {
    const { status, text } = await this.#exchange(url, bearer, body, signal).catch((cause) => {
      throw this.failure(`did not answer: ${explain(cause)}`, true);
    });
    if (status >= 200 && status < 300) return text;
    throw this.failure(`refused: ${reason(text) || `status ${status}`}`, status >= 500);
  }

  /**
   * The door's own word is not the code: to a host, `unauthorized` means a refused credential.
   * @param {string} what
   * @param {boolean} retryable
   */
  failure(what, retryable) {
    return ownFault(`the ${this.#name} door ${what}`, retryable);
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
      const options = { method: "POST", agent: this.#agent, headers, signal };
      request(url, options, resolve).on("error", reject).end(body);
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
function reason(text) {
  try {
    const { error, message, issues = [] } = JSON.parse(text);
    let said = [error, message].filter(Boolean).join(": ");
    for (const issue of issues) said += `; ${issue.path}: ${issue.message}`;
    return said;
  } catch {
    return "";
  }
}
