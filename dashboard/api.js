// Requests to the host's /v1, and the token that they carry. It lasts as long as the tab.

const TOKEN = "lf-api-token";

/** Sent `change` when the token comes or goes. */
export const session = new EventTarget();

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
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
 * The text of a 2xx answer to a GET, or to a POST if there is a body.
 * @param {string} route Below `/v1/`.
 * @param {string} [body]
 * @param {{ signal?: AbortSignal, bearer?: string }} [options]
 */
export async function send(route, body, { signal, bearer } = {}) {
  const token = bearer ?? sessionStorage.getItem(TOKEN);
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(`v1/${route}`, { method, headers, body, signal, cache: "no-store" });
  const text = await response.text();
  if (response.ok) return text;
  if (response.status === 401 && token === sessionStorage.getItem(TOKEN)) setToken(null);
  const isJson = response.headers.get("content-type")?.includes("json");
  const refusal = isJson ? parse(text) : {};
  throw new Error(refusal.message ?? refusal.error ?? `HTTP ${response.status}`);
}

/**
 * @param {Parameters<typeof send>} request
 */
export const ask = async (...request) => parse(await send(...request));

/**
 * A route with each value escaped as one segment.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const route = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * A number that a float would change keeps its text, and is written out as that again.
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
 * Does `step` again and again until `signal` aborts, with a pause after each time.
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
