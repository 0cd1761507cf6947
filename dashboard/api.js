// Sends requests to the host's /v1, with a token that is kept until the tab closes.

const TOKEN_KEY = "lf-api-token";

/** Emits `change` when the token is set or removed. */
export const session = new EventTarget();

export const isSignedIn = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
  session.dispatchEvent(new Event("change"));
}

/**
 * Trades the ticket of an `lf dashboard` link for the token.
 * @param {string} ticket
 */
export async function redeem(ticket) {
  const { token } = parse(await send("tickets/redeem", "{}", { bearer: ticket }));
  setToken(token);
}

/**
 * Sends a GET, or a POST if there is a body. Returns the text of a 2xx, and throws otherwise.
 * @param {string} route Below `/v1/`.
 * @param {string} [body]
 * @param {{ signal?: AbortSignal, bearer?: string, headers?: Record<string, string> }} [options]
 */
export async function send(route, body, { signal, bearer, headers: extra } = {}) {
  const token = bearer ?? sessionStorage.getItem(TOKEN_KEY);
  const headers = {
    authorization: `Bearer ${token}`,
    "content-type": "application/json",
    ...extra,
  };
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(`v1/${route}`, { method, headers, body, signal, cache: "no-store" });
  const text = await response.text();
  if (response.ok) return text;
  if (response.status === 401 && token === sessionStorage.getItem(TOKEN_KEY)) setToken(null);
  const isJson = response.headers.get("content-type")?.includes("json");
  const failure = isJson ? parse(text) : {};
  throw new Error(failure.message ?? failure.error ?? `HTTP ${response.status}`);
}

/** @param {Parameters<typeof send>} request */
export const fetchJson = async (...request) => parse(await send(...request));

/**
 * Builds a route with each value escaped as one segment.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const route = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * Parses JSON. A number that a float would round keeps its source text for `JSON.stringify`.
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

/**
 * Runs `step` until `signal` aborts, with a pause after each run.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<void>} step
 */
export async function repeat(signal, pauseMs, step) {
  while (!signal.aborted) {
    await step();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
