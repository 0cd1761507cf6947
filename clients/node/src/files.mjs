// Streams a file to the host, and the bytes behind a ref from it.

/** @import * as api from "@lf/client" */
/** @import { Transport } from "./transport.mjs" */

import { PassThrough, Readable } from "node:stream";
import { AbortError, CutError } from "./errors.mjs";
import { readAnswer, successOf } from "./transport.mjs";

/** @type {(transport: Transport) => api.Files} */
export const createFiles = (transport) => ({
  async upload(source, { name, contentType, size, signal }) {
    const blob = source instanceof Blob ? source : undefined;
    const length = blob?.size ?? size;
    const content = source instanceof Blob ? source.stream() : source;
    const isWhole = typeof content === "string" || content instanceof Uint8Array;
    const headers = {
      "content-type": contentType || blob?.type || "application/octet-stream",
      ...(isWhole || length === undefined ? {} : { "content-length": length }),
    };
    // A stream that fails before it is read, as a missing file's does, must not end the program.
    // Its error is thrown again when it is read.
    if (content instanceof Readable) content.on("error", () => {});
    try {
      const body = isWhole ? content : exactly(length, content);
      return await transport.send("POST", "/v1/files", { query: { name }, headers, body, signal });
    } finally {
      if (content instanceof Readable) content.destroy();
    }
  },

  open: (ref, { signal } = {}) => download(transport, { ref }, signal),

  list: ({ signal } = {}) => transport.paginate("/v1/files", "files", { signal }),

  async delete(ref, { signal } = {}) {
    await transport.send("POST", "/v1/files/delete", { json: { ref }, signal });
  },
});

/**
 * Fails unless `source` has `size` bytes. The last chunk is held back until that is known, since
 * the host stores a file as soon as it has the announced length.
 * @param {number | undefined} size
 * @param {AsyncIterable<Uint8Array | string>} source
 */
async function* exactly(size, source) {
  let count = 0;
  let last;
  for await (const chunk of source) {
    count += Buffer.byteLength(chunk);
    if (size === undefined || count < size) yield chunk;
    else if (count > size) break;
    else last ??= chunk;
  }
  if (size !== undefined && count !== size) {
    throw new RangeError(`the file to upload does not have the ${size} bytes that \`size\` gives`);
  }
  if (last) yield last;
}

/**
 * @param {Transport} transport
 * @param {{ ref: api.FileRef, module?: string, using?: string }} json
 * @param {AbortSignal} [signal]
 * @returns {Promise<api.FileStream>}
 */
export async function download(transport, json, signal) {
  const response = await transport.open("POST", "/v1/files/open", { json, signal });
  if (response.statusCode !== 200) successOf(await readAnswer(response, signal));
  const { "content-type": contentType, "content-length": length } = response.headers;
  const file = new PassThrough();
  // An error that comes before the caller reads is kept for the read, and does not end the program.
  file.on("error", () => {}).once("close", () => response.destroy());
  response.once("error", (cause) => {
    const cut = new CutError("the file was cut short; `lf logs` may say why", { cause });
    file.destroy(signal?.aborted ? new AbortError(signal, true) : cut);
  });
  const size = length === undefined ? undefined : Number(length);
  return Object.assign(response.pipe(file), { contentType, size });
}
