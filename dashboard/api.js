// Sends requests to the host's /v1, with a token that is kept until the tab closes.

const TOKEN_KEY = "lf-api-token";
const TIMEOUT_MS = 5000;
/** A slow request is given up once the host has answered no other for this long. */
const MAX_SILENCE_MS = 10_000;

let answeredAt = 0;
let slowRequests = new AbortController();

/** The host's own answer, with a status other than 2xx. */
export class Refusal extends Error {
  /** @param {{ error: string, message?: string }} body */
  constructor({ error, message }) {
    super(message ?? error);
    this.code = error;
  }
}

/** The host gave no answer, so it may or may not have had the request. */
export class NoAnswer extends Error {
  /** @param {string} why */
  constructor(why) {
    super(`lf does not answer at ${location.host}: ${why}`);
  }
}

/** Emits `change` when the token is set or removed, and `refused` when the host stops taking it. */
export const session = new EventTarget();

export const isSignedIn = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
  session.dispatchEvent(new Event("change"));
}

/**
 * @typedef {object} Options
 * @property {string} [method] By default GET, or POST if there is a body.
 * @property {string} [body]
 * @property {Record<string, string>} [headers]
 * @property {string} [bearer] Sent in place of the session's token.
 * @property {AbortSignal} [signal]
 * @property {boolean} [isSlow] Whether the request waits for a module. It then has no timeout of
 *   its own, and lasts for as long as the host answers the page's other requests.
 */

/**
 * Returns the text of a 2xx. Throws a `Refusal` or a `NoAnswer` otherwise.
 * @param {string} route Below `/v1/`.
 * @param {Options} [options]
 */
export async function send(route, { bearer, ...options } = {}) {
  const token = bearer ?? sessionStorage.getItem(TOKEN_KEY);
  const headers = { authorization: `Bearer ${token}`, ...options.headers };
  const { response, text } = await exchange(route, { ...options, headers });
  if (response.ok) return text;
  const isJson = response.headers.get("content-type")?.includes("json");
  if (!isJson) throw new NoAnswer(`a proxy in front of it answered ${response.status}`);
  if (response.status === 401 && token === sessionStorage.getItem(TOKEN_KEY))
    session.dispatchEvent(new Event("refused"));
  throw new Refusal(JSON.parse(text));
}

/**
 * @param {string} route
 * @param {Options} options
 */
async function exchange(route, { body, method, headers, signal, isSlow }) {
  const deadline = isSlow ? slowRequests.signal : AbortSignal.timeout(TIMEOUT_MS);
  try {
    const response = await fetch(`v1/${route}`, {
      method: method ?? (body === undefined ? "GET" : "POST"),
      headers: { "content-type": "application/json", ...headers },
      body,
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
      cache: "no-store",
    });
    const text = await response.text();
    answeredAt = performance.now();
    return { response, text };
  } catch {
    if (!deadline.aborted) throw new NoAnswer("the connection failed");
    if (!isSlow && performance.now() - answeredAt > MAX_SILENCE_MS) {
      slowRequests.abort();
      slowRequests = new AbortController();
    }
    throw new NoAnswer("the request timed out");
  }
}

/** @param {Parameters<typeof send>} request */
export const fetchJson = async (...request) => JSON.parse(await send(...request));

/**
 * Sends a request that changes something, and returns its JSON. A browser resends a request whose
 * connection closed before an answer, so each has a nonce, which the host takes only once.
 * @param {string} route
 * @param {Pick<Options, "method" | "body" | "headers">} [options]
 */
export async function change(route, { method = "POST", body, headers } = {}) {
  const { nonce } = await fetchJson("nonces", { method: "POST" }).catch((error) => {
    throw new Error(`${error.message}. Nothing was sent.`);
  });
  const once = { method, body, headers: { ...headers, "lf-nonce": nonce }, isSlow: true };
  const text = await send(route, once).catch((error) => {
    if (error instanceof Refusal && error.code !== "nonce_spent") throw error;
    const why =
      error instanceof Refusal ? "The connection broke before lf answered" : error.message;
    throw new Error(`${why}. The request may have taken effect, so check before you repeat it.`);
  });
  return parse(text);
}

/**
 * Builds a route with each value escaped as one segment.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const route = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * Builds a query from the parameters that are neither empty, false nor zero.
 * @param {Record<string, string | number | boolean>} parameters
 */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Parses JSON that holds users' data. A number that a float would round keeps its source text for
 * `JSON.stringify`.
 * @param {string} text
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const exact = (_key, value, context) =>
    typeof value === "number" && context?.source && context.source !== String(value)
      ? Reflect.get(JSON, "rawJSON")(context.source)
      : value;
  return JSON.parse(text, exact);
}
