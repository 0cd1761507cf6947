// Sends a request to the host at most once, and says whether a failed one was written.

/** @import { Endpoint } from "./endpoint.mjs" */

import http from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import {
  AbortError,
  LfError,
  LostError,
  RefusedError,
  SetupError,
  UnreachableError,
} from "./errors.mjs";
import { parse, stringify } from "./json.mjs";

const CONNECT_TIMEOUT_MS = 10_000;
/** How much longer than a request should take the client waits for a host that says nothing. */
const GRACE_MS = 10_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const WRONG_TOKEN = {
  error: "unauthorized",
  message: "the host refuses this API token; use its own, or one from `lf token create`",
};

/**
 * @typedef {object} Request
 * @property {Record<string, unknown>} [query]
 * @property {unknown} [json]
 * @property {Uint8Array | string | AsyncIterable<Uint8Array | string>} [body] In place of `json`.
 * @property {http.OutgoingHttpHeaders} [headers]
 * @property {AbortSignal} [signal]
 * @property {number} [withinMs] The time in which a working host answers, if that is known.
 */

export class Transport {
  #endpoint;
  #authorization;

  /**
   * @param {Endpoint} endpoint
   * @param {string | undefined} token
   */
  constructor(endpoint, token = "") {
    if (!/^[ -~]+$/.test(token.trim())) {
      throw new SetupError("the API token is missing, or is not one line of ASCII");
    }
    this.#endpoint = endpoint;
    this.#authorization = `Bearer ${token.trim()}`;
  }

  /**
   * Returns the JSON of a 2xx answer. Any other status is an error.
   * @type {(method: string, route: string, request?: Request) => Promise<any>}
   */
  async send(method, route, request = {}) {
    return successOf(await this.exchange(method, route, request));
  }

  /** @type {(method: string, route: string, request: Request) => Promise<Answer>} */
  async exchange(method, route, request) {
    return readAnswer(await this.open(method, route, request), request.signal);
  }

  /**
   * Yields the items under `key` of each page of a list, and passes `next` on as `after`.
   * @type {(route: string, key: string, request: Request) => AsyncGenerator<any, void>}
   */
  async *paginate(route, key, { query, signal }) {
    let after;
    do {
      const page = await this.send("GET", route, { query: { ...query, after }, signal });
      yield* page[key];
      after = page.next ?? undefined;
    } while (after !== undefined);
  }

  /**
   * Returns the answer's head, and leaves its body to be read.
   * @type {(method: string, route: string, request: Request) => Promise<http.IncomingMessage>}
   */
  async open(method, route, { query = {}, json, body, headers, signal, withinMs }) {
    const { options, prefix, name } = this.#endpoint;
    const search = new URLSearchParams();
    for (const [key, value] of Object.entries(query)) {
      if (value !== undefined && value !== null) search.set(key, String(value));
    }
    const head = {
      ...options,
      method,
      path: prefix + route + `?${search}`.replace(/^\?$/, ""),
      headers: {
        "content-type": "application/json",
        ...headers,
        authorization: this.#authorization,
      },
    };
    const payload = json === undefined ? body : stringify(json);
    for (;;) {
      if (signal?.aborted) throw new AbortError(signal);
      const response = await attempt(http.request(head), payload, { name, signal, withinMs });
      if (response) return response;
    }
  }
}

/**
 * Writes nothing until the connection is known to be open, so a failure before that is "not sent".
 * Returns `undefined` if a pooled connection had been closed, and another should be taken.
 * @param {http.ClientRequest} request
 * @param {Request["body"]} payload
 * @param {{ name: string, signal?: AbortSignal, withinMs?: number }} options
 * @returns {Promise<http.IncomingMessage | undefined>}
 */
function attempt(request, payload, { name, signal, withinMs }) {
  return new Promise((resolve, reject) => {
    let isWritten = false;
    let hasFailed = false;
    /** @param {number} ms */
    const giveUpAfter = (ms) =>
      setTimeout(() => request.destroy(new Error(`it was silent for ${ms} ms`)), ms).unref();
    let timer = giveUpAfter(CONNECT_TIMEOUT_MS);
    const abort = () => request.destroy(new Error("aborted"));
    signal?.addEventListener("abort", abort);
    request.once("close", () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    });
    request.once("response", resolve);
    request.on("error", (cause) => {
      hasFailed = true;
      if (signal?.aborted) reject(new AbortError(signal, isWritten));
      else if (isWritten) reject(lost(cause));
      else if (request.reusedSocket) resolve(undefined);
      else if (cause instanceof LfError) reject(cause);
      else reject(new UnreachableError(`cannot reach lf at ${name}: ${reason(cause)}`, { cause }));
    });
    whenConnected(request, () => {
      if (hasFailed || request.destroyed) return;
      isWritten = true;
      clearTimeout(timer);
      if (withinMs !== undefined) timer = giveUpAfter(Math.min(withinMs + GRACE_MS, MAX_TIMER_MS));
      write(request, payload, reject);
    });
  });
}

/** @type {(request: http.ClientRequest, ready: () => void) => void} */
function whenConnected(request, ready) {
  request.once("socket", async (socket) => {
    if (!request.reusedSocket) {
      socket.once(request.protocol === "https:" ? "secureConnect" : "connect", ready);
      return;
    }
    // The host may have closed this connection while the program was busy. Two turns of the event
    // loop always have a poll between them, which finds that out.
    await setImmediate();
    await setImmediate();
    if (socket.writable && !socket.readableEnded) ready();
    else request.destroy();
  });
}

/**
 * @param {http.ClientRequest} request
 * @param {Request["body"]} payload
 * @param {(error: unknown) => void} fail Takes the error of a source that cannot be read.
 */
function write(request, payload, fail) {
  if (payload === undefined || typeof payload === "string" || payload instanceof Uint8Array) {
    request.end(payload);
    return;
  }
  const source = Readable.from(payload, { objectMode: false });
  source.once("error", (error) => {
    fail(error);
    // This breaks the request off, so that the host does not take the bytes so far for all.
    request.destroy();
  });
  // The host answers early only to refuse, and then the rest need not be read.
  request.once("response", (response) => {
    source.unpipe(request);
    response.once("close", () => request.writableEnded || request.destroy());
  });
  request.once("close", () => source.destroy());
  source.pipe(request);
}

/** @typedef {{ status: number, body: any, callId?: string }} Answer */

/** @type {(response: http.IncomingMessage, signal?: AbortSignal) => Promise<Answer>} */
export async function readAnswer(response, signal) {
  const status = response.statusCode ?? 0;
  const json = await text(response).catch((cause) => {
    throw signal?.aborted ? new AbortError(signal, true) : lost(cause);
  });
  try {
    return { status, body: parse(json), callId: response.headers["lf-call-id"]?.toString() };
  } catch {
    return { status, body: undefined };
  }
}

/** @param {Answer} answer */
export function successOf({ status, body }) {
  if (status < 300 && body instanceof Object) return body;
  if (status === 401) throw new RefusedError(status, { ...WRONG_TOKEN, ...body });
  if (typeof body?.error === "string") throw new RefusedError(status, body);
  // Something in front of the host has answered. After a 5xx, it may have passed the request on.
  if (status >= 300 && status < 500) throw new RefusedError(status, { error: `HTTP ${status}` });
  throw lost(new Error(`HTTP ${status} came from something else`));
}

/** @param {Error} cause */
const lost = (cause) => new LostError(`lf gave no answer: ${reason(cause)}`, { cause });

/**
 * The error for several addresses has only a code.
 * @param {NodeJS.ErrnoException} cause
 */
const reason = (cause) => cause.message || cause.code;

/**
 * Escapes a name, so that it stays within one segment of a route.
 * @param {string} name
 */
export const segment = (name) => encodeURIComponent(name).replaceAll(".", "%2E");

/**
 * The host takes a bare number for seconds, where JavaScript means milliseconds.
 * @param {number | string | undefined} span
 */
export const duration = (span) => (typeof span === "number" ? `${Math.ceil(span)}ms` : span);
