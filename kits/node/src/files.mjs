// Downloads files from the host, and offers files for the host to download. The host sends no
// bearer for a file, so a file's URL is a secret that no message may contain.

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { Context, FileRef } from "@lf/kit" */

import { randomBytes } from "node:crypto";
import { createReadStream, openSync, statSync } from "node:fs";
import { open, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { errorMessage, HttpError, internalError } from "./errors.mjs";

const OFFERS_PATH = "/files/";
const OFFER_LIFETIME_MS = 60_000;

/** @type {Map<string, { size: number, content: Readable }>} */
const offers = new Map();
let origin = "";

/** @param {string} address In the format of the `listening` line. */
export function setOfferOrigin(address) {
  origin = address.startsWith("unix:")
    ? `http+unix://${encodeURIComponent(address.slice("unix:".length))}`
    : `http://127.0.0.1:${address}`;
}

/** @type {Pick<Context, "readFile" | "saveFile" | "offerBytes" | "offerFile">} */
export const files = {
  readFile: async (file) => buffer(await download(file)),

  async saveFile(file, path) {
    await replaceFile(path, await download(file));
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
      const read = () => createReadStream(path, { fd: openSync(path, "r"), end: size - 1 });
      return offer(size, size ? read : () => Readable.from([]));
    } catch (cause) {
      throw internalError(`cannot offer "${path}": ${errorMessage(cause)}`, true);
    }
  },
};

/**
 * Replaces the file at `path`, or a link's target, only once all of `content` is on disk.
 * @param {string} path
 * @param {Awaited<ReturnType<typeof download>>} content
 */
async function replaceFile(path, content) {
  const old = await stat(path).catch(() => undefined);
  // A pipe or a device is written in place.
  if (old && !old.isFile()) return writeFile(path, content);
  const target = old ? await realpath(path) : path;
  const temporary = join(dirname(target), `.lf${randomBytes(8).toString("hex")}`);
  const output = await open(temporary, "wx", old?.mode);
  try {
    await writeFile(output, content);
    await output.sync();
    await rename(temporary, target);
  } finally {
    await output.close();
    await rm(temporary, { force: true });
  }
}

/** @param {FileRef} file */
async function download(file) {
  /** @type {(problem: string, retryable: boolean) => Error} */
  const readError = (problem, retryable) =>
    internalError(`cannot read the file: ${problem}`, retryable);
  const url = file?.url ?? "";
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    const hint = "a host adds one in a field or an argument that is declared `file`";
    throw readError(`its ref has no http or https \`url\`; ${hint}`, false);
  }
  const { ok, status, body } = await fetch(url, { redirect: "manual" }).catch((cause) => {
    throw readError(errorMessage(cause), true);
  });
  if (ok) return body ?? Readable.from([]);
  await body?.cancel();
  throw readError(`its URL answered status ${status}`, status >= 500);
}

/**
 * @param {number} size
 * @param {() => Readable} read
 */
function offer(size, read) {
  if (!origin) throw internalError("cannot offer a file: the module is not being served");
  const path = OFFERS_PATH + randomBytes(16).toString("hex");
  offers.set(path, { size, content: read() });
  setTimeout(removeOffer, OFFER_LIFETIME_MS, path).unref();
  return origin + path;
}

/** @param {string} path */
function removeOffer(path) {
  offers.get(path)?.content.destroy();
  offers.delete(path);
}

/** @param {IncomingMessage} request */
export const isFileRequest = ({ method, url }) => method === "GET" && url?.startsWith(OFFERS_PATH);

/**
 * Sends the offered file and removes the offer. Throws a 404 if there is none.
 * @param {ServerResponse} response
 */
export function sendFile(response) {
  const [path] = String(response.req.url).split("?");
  const offered = offers.get(path);
  if (!offered) {
    throw new HttpError(404, "not_found", "no file is on offer here; call resolveFileRef again");
  }
  offers.delete(path);
  response.writeHead(200, { "content-length": offered.size });
  // After a readError, the caller sees the connection close before the stated length.
  pipeline(offered.content, response).catch(() => {});
}
