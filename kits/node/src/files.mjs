// Files, whose bytes move by URL: in from the host, and out to it. The host sends no bearer for a
// file, so a URL is a secret, and no message repeats one.

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { Context, FileRef } from "@lf/kit" */

import { randomBytes } from "node:crypto";
import { createReadStream, openSync, statSync } from "node:fs";
import { stat, writeFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { explain, ownFault } from "./errors.mjs";

const OFFERS_PATH = "/files/";
const LIFETIME_MS = 60_000;

/** @type {Map<string, { size: number, content: Readable }>} */
const offers = new Map();
let origin = "";

/** @param {string} address Where the module answers, as the `listening` line spells it. */
export function offerAt(address) {
  origin = address.startsWith("unix:")
    ? `http+unix://${encodeURIComponent(address.slice("unix:".length))}`
    : `http://127.0.0.1:${address}`;
}

/** @type {Pick<Context, "readFile" | "saveFile" | "offerBytes" | "offerFile">} */
export const files = {
  readFile: async (file) => buffer(await get(file)),

  async saveFile(file, path) {
    await writeFile(path, await get(file));
    return (await stat(path)).size;
  },

  offerBytes(bytes) {
    const copy = Buffer.from(bytes);
    return offer(copy.length, () => Readable.from([copy]));
  },

  offerFile(path) {
    try {
      const found = statSync(path);
      if (!found.isFile()) throw new Error("it is not a regular file");
      const { size } = found;
      const open = () => createReadStream(path, { fd: openSync(path, "r"), end: size - 1 });
      return offer(size, size ? open : () => Readable.from([]));
    } catch (cause) {
      throw ownFault(`cannot offer "${path}": ${explain(cause)}`, true);
    }
  },
};

/** @param {FileRef} file */
async function get(file) {
  /** @type {(problem: string, retryable: boolean) => Error} */
  const failure = (problem, retryable) => ownFault(`cannot read the file: ${problem}`, retryable);
  const url = file?.url ?? "";
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    const hint = "a host adds one in a field or an argument that is declared `file`";
    throw failure(`its ref has no http or https \`url\`; ${hint}`, false);
  }
  const { ok, status, body } = await fetch(url, { redirect: "manual" }).catch((cause) => {
    throw failure(explain(cause), true);
  });
  if (ok) return body ?? Readable.from([]);
  await body?.cancel();
  throw failure(`its URL answered status ${status}`, status >= 500);
}

/**
 * @param {number} size
 * @param {() => Readable} open
 */
function offer(size, open) {
  if (!origin) throw ownFault("cannot offer a file: the module is not being served");
  const path = OFFERS_PATH + randomBytes(16).toString("hex");
  offers.set(path, { size, content: open() });
  setTimeout(withdraw, LIFETIME_MS, path).unref();
  return origin + path;
}

/** @param {string} path */
function withdraw(path) {
  offers.get(path)?.content.destroy();
  offers.delete(path);
}

/** @param {IncomingMessage} request */
export const wantsFile = ({ method, url }) => method === "GET" && url?.startsWith(OFFERS_PATH);

/**
 * Answers with the file on offer, which ends the offer.
 * @param {ServerResponse} response
 */
export function sendFile(response) {
  const [path] = String(response.req.url).split("?");
  const offered = offers.get(path);
  offers.delete(path);
  if (offered) {
    response.writeHead(200, { "content-length": offered.size });
    // A failure closes the connection short of its length, which is how the reader learns of it.
    pipeline(offered.content, response).catch(() => {});
  } else {
    const message = "no file is on offer here; call resolveFileRef again";
    response.statusCode = 404;
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ error: "not_found", message }));
  }
}
