// `fetch` within the provider's limits. It follows redirects itself, since each is a request.

/** @import { Context } from "@lf/kit" */
/** @import { Limits } from "./limits.mjs" */

import { explain } from "./errors.mjs";

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 20;
const ORIGIN_HEADERS = ["authorization", "proxy-authorization", "cookie", "host"];
const BODY_HEADERS = ["type", "length", "encoding", "language", "location"].map(
  (name) => `content-${name}`,
);
const DEFAULT_QUIET_MS = 1000;

/** @typedef {RequestInit & { url: URL, method: string, headers: Headers }} Hop */

/**
 * @param {Limits} limits
 * @param {Context["log"]} log
 * @returns {Context["fetch"]}
 */
export function limitedFetch(limits, log) {
  /** @param {Hop} hop */
  async function send({ url, ...init }) {
    if (isHost(url)) return fetch(url, init);
    const permit = await limits.permit(init.signal ?? undefined);
    let quiet;
    try {
      const response = await fetch(url, init);
      if (response.status === 429) {
        quiet = quietMs(response.headers);
        limits.noteQuiet(quiet);
      }
      return response;
    } finally {
      const handBack = quiet === undefined ? permit.release() : permit.throttled(quiet);
      // The provider may have acted, so its response counts. The host frees the permit anyway.
      await handBack.catch((error) => log(explain(error)));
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
      // A stream is sent once, as it comes. Any other body is kept, for a redirect to send again.
      body: init?.duplex ? request.body : request.body && (await request.blob()),
      signal: init?.signal ?? (input instanceof Request ? input.signal : null),
      redirect: follows ? "manual" : request.redirect,
    };
    for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const response = await send(hop);
      const location = response.headers.get("location");
      if (!follows || !REDIRECTS.includes(response.status) || location === null) {
        return Object.defineProperty(response, "redirected", { value: redirects > 0 });
      }
      await response.body?.cancel();
      redirect(hop, response.status, new URL(location, hop.url));
    }
    throw new TypeError(`fetch failed: more than ${MOST_REDIRECTS} redirects`);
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

/** @param {URL} url */
function isHost(url) {
  const host = process.env.LF_HOST_URL;
  return host ? new URL(host).origin === url.origin : false;
}

/**
 * `Retry-After`, which is seconds or an HTTP date.
 * @param {Headers} headers
 */
function quietMs(headers) {
  const text = headers.get("retry-after") ?? "";
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * 1000;
  // `Date.parse` finds a date in almost anything, and reads one without a zone as local time.
  const date = /\d\d:\d\d:\d\d/.test(text) ? Date.parse(text.replace(/( \d{4})$/, "$1 GMT")) : NaN;
  return Number.isNaN(date) ? DEFAULT_QUIET_MS : Math.max(date - Date.now(), 0);
}
