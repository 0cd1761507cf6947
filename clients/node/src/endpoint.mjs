// Where a host is, and the pool of connections to it.

/** @import { Project } from "./project.mjs" */

import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { rootCertificates } from "node:tls";
import { SetupError } from "./errors.mjs";

/** The host keeps an idle connection far longer, but a proxy in front of it may not. */
const POOL = { keepAlive: true, keepAliveMsecs: 15_000, timeout: 4_000 };
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/**
 * @typedef {object} Endpoint
 * @property {string} name The address, for messages.
 * @property {string} prefix The path that the host's routes are below.
 * @property {http.RequestOptions} options
 */

/**
 * @param {Project} project
 * @returns {Endpoint}
 */
export function projectEndpoint(project) {
  return socketEndpoint(`unix:${project.socket()}`, () => project.socket());
}

/**
 * @param {string} text
 * @param {string} [ca] The path of a PEM file.
 * @returns {Endpoint}
 */
export function urlEndpoint(text, ca) {
  if (/^unix:./.test(text)) return socketEndpoint(text, () => text.slice("unix:".length));
  const { protocol, hostname, port, origin, pathname } = parseUrl(text);
  if (protocol === "http:" && !LOOPBACK.test(hostname)) {
    throw new SetupError(`${origin} would get the API token in clear text; use https://`);
  }
  const agent =
    protocol === "https:"
      ? new https.Agent({ ...POOL, ca: ca ? [...rootCertificates, readRoots(ca)] : undefined })
      : new http.Agent({ ...POOL, lookup: loopbackOnly, autoSelectFamily: true });
  const options = { agent, protocol, hostname: hostname.replace(/^\[|\]$/g, ""), port };
  return { name: origin, prefix: pathname.replace(/\/+$/, ""), options };
}

/** @type {(name: string, path: () => string) => Endpoint} */
function socketEndpoint(name, path) {
  const agent = new http.Agent(POOL);
  agent.createConnection = (_, done) => {
    try {
      return net.connect(path());
    } catch (error) {
      done?.(/** @type {Error} */ (error), /** @type {any} */ (undefined));
    }
  };
  return { name, prefix: "", options: { agent } };
}

/**
 * The only name that plain HTTP takes is `localhost`, and no resolver may send that elsewhere.
 * @type {net.LookupFunction}
 */
function loopbackOnly(_, { all }, done) {
  const addresses = ["127.0.0.1", "::1"].map((address) => ({ address, family: net.isIP(address) }));
  process.nextTick(done, null, all ? addresses : addresses[0].address, 4);
}

/** @param {string} text */
function parseUrl(text) {
  try {
    const url = new URL(text);
    if (/^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  } catch {
    // The message below does not quote the text, which may be a misplaced token.
  }
  throw new SetupError("the host's URL must be https://HOST, http://127.0.0.1:PORT or unix:PATH");
}

/** @param {string} path */
function readRoots(path) {
  try {
    return readFileSync(path, "utf8");
  } catch (cause) {
    throw new SetupError("cannot read `ca`, which must be the path of a PEM file", { cause });
  }
}
