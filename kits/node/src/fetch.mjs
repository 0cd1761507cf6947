// Implements `ctx.fetch`. It follows redirects itself, because each one needs a permit.

/** @import { Context } from "@lf/kit" */
/** @import { Host } from "./host.mjs" */
/** @import { Limits } from "./limits.mjs" */

import { errorMessage } from "./errors.mjs";

const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 20;
const ORIGIN_HEADERS = ["authorization", "proxy-authorization", "cookie", "host"];
const BODY_HEADERS = ["type", "length", "encoding", "language", "location"].map(
  (name) => `content-${name}`,
);
const DEFAULT_RETRY_AFTER_MS = 1000;

/** @typedef {RequestInit & { url: URL, method: string, headers: Headers }} Hop */

/**
 * @param {Host} host
 * @param {Limits} limits
 * @param {Context["log"]} log
 * @returns {Context["fetch"]}
 */
export function limitedFetch(host, limits, log) {
  /** @param {Hop} hop */
  async function send({ url, ...init }) {
    if (isHost(host, url)) return fetch(url, init);
    const permit = await limits.permit(init.signal ?? undefined);
    let delayMs;
    try {
      const response = await host.fetch(url, init);
      if (response.status === 429) {
        delayMs = parseRetryAfter(response.headers);
        limits.recordRetryAfter(delayMs);
      }
      return response;
    } finally {
      const released = delayMs === undefined ? permit.release() : permit.throttled(delayMs);
      // The provider may have acted, so keep its response. The host frees the permit later anyway.
      await released.catch((error) => log(errorMessage(error)));
    }
  }

  return async (input, init) => {
    const request = new Request(input, init);
    const follows = request.redirect === "follow";
    /** @type {Hop} */
    const hop = {
      ...init,
      url: new URL(request.url),
      method: request.method,
      headers: new Headers(request.headers),
      // A stream can be sent only once. Any other body is buffered, so a redirect can resend it.
      body: init?.duplex ? request.body : request.body && (await request.blob()),
      signal: init?.signal ?? (input instanceof Request ? input.signal : null),
      redirect: follows ? "manual" : request.redirect,
    };
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await send(hop);
      const location = response.headers.get("location");
      if (!follows || !REDIRECT_STATUSES.includes(response.status) || location === null) {
        return Object.defineProperty(response, "redirected", { value: redirects > 0 });
      }
      await response.body?.cancel();
      redirect(hop, response.status, new URL(location, hop.url));
    }
    throw new TypeError(`fetch failed: more than ${MAX_REDIRECTS} redirects`);
  };
}

/**
 * Points `hop` at `url`, by the Fetch standard's rules.
 * @param {Hop} hop
 * @param {number} status
 * @param {URL} url
 */
function redirect(hop, status, url) {
  if (!["http:", "https:"].includes(url.protocol)) {
    throw new TypeError(`fetch failed: redirected to a ${url.protocol} URL`);
  }
  if (status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST") {
    hop.method = "GET";
    hop.body = null;
    for (const name of BODY_HEADERS) hop.headers.delete(name);
  }
  if (url.origin !== hop.url.origin) {
    for (const name of ORIGIN_HEADERS) hop.headers.delete(name);
  }
  hop.url = url;
}

/** @type {(host: Host, url: URL) => boolean} */
function isHost({ env }, url) {
  return env.LF_HOST_URL ? new URL(env.LF_HOST_URL).origin === url.origin : false;
}

/**
 * Reads `Retry-After`, which is seconds or an HTTP date.
 * @param {Headers} headers
 */
function parseRetryAfter(headers) {
  const text = headers.get("retry-after") ?? "";
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * 1000;
  // `Date.parse` finds a date in almost anything, and reads one without a zone as local time.
  const date = /\d\d:\d\d:\d\d/.test(text) ? Date.parse(text.replace(/( \d{4})$/, "$1 GMT")) : NaN;
  return Number.isNaN(date) ? DEFAULT_RETRY_AFTER_MS : Math.max(date - Date.now(), 0);
}
