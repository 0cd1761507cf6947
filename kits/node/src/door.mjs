// Calls the host's doors, and turns their error responses into errors.

/** @import { Agent, IncomingMessage } from "node:http" */
/** @import { Socket } from "node:net" */
/** @import { Host } from "./host.mjs" */

import http from "node:http";
import { errorMessage, internalError, ModuleError } from "./errors.mjs";
import { proxyFor, tunnel } from "./proxy.mjs";

/** Below the keep-alive of the host, and of a proxy in front, so neither closes during a request. */
const IDLE_TIMEOUT_MS = 4000;
/** The host has its own timeouts, so this one is reached only if the host hangs. */
const DOOR_TIMEOUT_MS = 3_600_000;
const MAX_SOCKETS = 64;

/** At these doors, some hosts take only the secret that they call the module with. */
const PUSH_DOORS = ["emit", "wake"];
/** Set once a host has taken `MODULE_TOKEN` at such a door, after it refused its own token. */
let pushesWithSecret = false;

const DOORS_PATH = "/api/public/adapter/";
/** These codes reach the handler unchanged, so that it can recover from them. */
const RECOVERABLE_CODES = ["browser_slot_empty", "ocr_slot_empty", "unsupported_type"];

/**
 * Returns the base URL of the host's doors, if there is a host. The URL ends in the install's name,
 * taken from `LF_KV_URL`, or else in the `declared` name.
 * @param {Host} host
 */
export function doorsUrl({ env, declared }) {
  const { LF_KV_URL: kv, LF_HOST_URL: host } = env;
  if (kv?.includes(DOORS_PATH) && kv.endsWith("/kv")) return kv.slice(0, -"/kv".length);
  return host ? host.replace(/\/+$/, "") + DOORS_PATH + declared : undefined;
}

export class Door {
  /** @type {Map<string, Agent>} The agent of each origin. */
  #agents = new Map();
  /** @type {WeakMap<Socket, number>} */
  #lastUsed = new WeakMap();

  /** @param {string} name */
  constructor(name) {
    this.name = name;
  }

  /**
   * Returns this door's URL, or throws `host_unavailable`.
   * @param {Host} host
   * @param {string} purpose
   */
  url(host, purpose) {
    const doors = doorsUrl(host);
    if (doors) return `${doors}/${this.name}`;
    const message = `no host to ${purpose}: LF_HOST_URL is not set; run the module under \`lf up\``;
    throw new ModuleError("host_unavailable", message);
  }

  /**
   * Returns the response's text if its status is a 2xx. `body` is sent again only after a 401.
   * @param {string} url
   * @param {string | undefined} bearer
   * @param {string} body
   * @param {AbortSignal} [signal]
   */
  async post(url, bearer, body, signal) {
    const secret = PUSH_DOORS.includes(this.name) ? process.env.MODULE_TOKEN : undefined;
    const first = secret && pushesWithSecret ? secret : bearer;
    let reply = await this.send(url, first, body, signal);
    if (reply.status === 401 && secret && secret !== first) {
      reply = await this.send(url, secret, body, signal);
      pushesWithSecret = reply.status !== 401;
    }
    return this.check(reply);
  }

  /**
   * Sends `body` once, and returns the response whatever its status.
   * @param {string} url
   * @param {string | undefined} bearer
   * @param {string} body
   * @param {AbortSignal} [signal]
   */
  async send(url, bearer, body, signal) {
    this.#closeIdleSockets();
    const headers = { "content-type": "application/json", authorization: `Bearer ${bearer ?? ""}` };
    try {
      const target = new URL(url);
      const { Agent, request } = target.protocol === "https:" ? await import("node:https") : http;
      const agent = this.#agents.get(target.origin) ?? createAgent(Agent, target);
      this.#agents.set(target.origin, agent);
      const options = { method: "POST", agent, headers, signal };
      /** @type {IncomingMessage} */
      const response = await new Promise((resolve, reject) => {
        const sent = request(url, { ...options, timeout: DOOR_TIMEOUT_MS }, resolve);
        sent.on("timeout", () => sent.destroy(new Error("the host was silent for an hour")));
        sent.on("error", reject).end(body);
      });
      const { socket } = response;
      this.#lastUsed.delete(socket);
      let text = "";
      for await (const chunk of response.setEncoding("utf8")) text += chunk;
      this.#lastUsed.set(socket, performance.now());
      return { status: response.statusCode ?? 0, text };
    } catch (cause) {
      throw this.error(`did not answer: ${errorMessage(cause)}`, true);
    }
  }

  /**
   * Returns the text of a 2xx response, and throws for any other status.
   * @param {{ status: number, text: string }} reply
   */
  check({ status, text }) {
    if (status >= 200 && status < 300) return text;
    const { code, summary, retryable, retryAfter } = parseError(text);
    const throttled = typeof retryAfter === "number" && retryAfter >= 0;
    const error = this.error(
      `refused: ${summary || `status ${status}`}`,
      throttled || (retryable ?? status >= 500),
    );
    if (RECOVERABLE_CODES.includes(code)) throw new ModuleError(code, error.message);
    if (throttled) error.retryAfterMs = retryAfter * 1000;
    throw error;
  }

  /**
   * The door's code is dropped: a host reads `unauthorized` as a refused provider credential.
   * @param {string} problem
   * @param {boolean} retryable
   */
  error(problem, retryable) {
    return internalError(`the ${this.name} door ${problem}`, retryable);
  }

  /** Closes idle sockets, because the agent's timer cannot fire while a handler blocks. */
  #closeIdleSockets() {
    const now = performance.now();
    const free = [...this.#agents.values()].flatMap((agent) => Object.values(agent.freeSockets));
    for (const socket of free.flat()) {
      if (socket && now - (this.#lastUsed.get(socket) ?? now) >= IDLE_TIMEOUT_MS) socket.destroy();
    }
  }
}

/**
 * @param {typeof Agent} Kind
 * @param {URL} url
 */
function createAgent(Kind, url) {
  const agent = new Kind({ keepAlive: true, timeout: IDLE_TIMEOUT_MS, maxSockets: MAX_SOCKETS });
  const proxy = proxyFor(url);
  if (!proxy) return agent;
  /** @type {(options: unknown, done: (error: unknown, stream?: unknown) => void) => void} */
  const createConnection = (_, done) => {
    tunnel(proxy, url).then((stream) => done(null, stream), done);
  };
  return Object.assign(agent, { createConnection });
}

/** @param {string} text The body of an error response. */
function parseError(text) {
  try {
    const { error, message, retryable, retryAfter, issues = [] } = JSON.parse(text);
    let summary = [error, message].filter(Boolean).join(": ");
    for (const issue of issues) summary += `; ${issue.path}: ${issue.message}`;
    return { code: error, summary, retryable, retryAfter };
  } catch {
    return {};
  }
}
