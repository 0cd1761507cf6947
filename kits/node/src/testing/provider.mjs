// Stands in for a module's provider, and keeps the requests that it gets.

/** @import { Provider, SentRequest } from "@lf/kit/testing" */
/** @import { Host } from "../host.mjs" */

import { serveProvider } from "./loopback.mjs";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

/**
 * Returns what `ctx.fetch` sends with, and the URL at which other clients reach the same fake.
 * @param {Provider | undefined} provider
 * @param {SentRequest[]} requests
 * @returns {Promise<{ fetch: Host["fetch"], url?: string }>}
 */
export async function fakeProvider(provider, requests) {
  /** @param {Request} request */
  async function answer(request) {
    const { method, url, headers } = request;
    const body = await request.clone().text();
    requests.push({ method, url, headers: Object.fromEntries(headers), body });
    const response = await (provider ?? fetchLoopback)(request);
    if (response instanceof Response) return response;
    throw new TypeError(`the fake provider returned no Response to ${method} ${url}`);
  }
  return {
    fetch: (url, init) => answer(new Request(url, init)),
    url: provider && (await serveProvider(answer)),
  };
}

/**
 * A test that has no fake must not write to the real provider by accident.
 * @param {Request} request
 */
function fetchLoopback(request) {
  const { hostname, origin } = new URL(request.url);
  if (LOOPBACK.includes(hostname)) return fetch(request);
  throw new Error(`nothing answers for ${origin}; give \`testModule\` the option \`provider\``);
}
