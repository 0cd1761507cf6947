// Checks an HTTP request's token, method and size, then passes its body to the service.

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { Service } from "@lf/kit" */

import { timingSafeEqual } from "node:crypto";
import { HttpError } from "./errors.mjs";
import { isFileRequest, sendFile } from "./files.mjs";

/** Large enough for the base64 of a 128 MiB file. */
const MAX_BODY_MIB = 172;
const MAX_BODY_BYTES = MAX_BODY_MIB << 20;

/** @typedef {{ status: number, body: string, headers?: Record<string, string> }} JsonResponse */

/**
 * Returns the JSON response to send, or nothing if it has begun to send a file.
 * @param {Service} service
 * @param {Buffer | undefined} token
 * @param {ServerResponse} response
 * @returns {Promise<JsonResponse | undefined>}
 */
export async function respond(service, token, response) {
  const request = response.req;
  try {
    if (isFileRequest(request)) return void sendFile(response);
    if (token && !hasToken(request, token)) {
      const headers = { "www-authenticate": "Bearer" };
      throw new HttpError(401, "unauthorized", "send the module's token as a bearer", headers);
    }
    if (request.method !== "POST") {
      const headers = { allow: "POST" };
      throw new HttpError(405, "method_not_allowed", "send a request envelope with POST", headers);
    }
    const team = request.headers["x-listen-fire-team"]?.toString();
    return { status: 200, body: await service.answer(await readBody(request), team) };
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    const { status, code, message, headers } = error;
    return { status, headers, body: JSON.stringify({ error: code, message }) };
  }
}

/**
 * @param {IncomingMessage} request
 * @param {Buffer} token
 */
function hasToken(request, token) {
  const [, bearer = ""] = /^bearer (.*)/i.exec(request.headers.authorization ?? "") ?? [];
  // Node reads a header's bytes as Latin-1.
  const given = Buffer.from(bearer, "latin1");
  return given.length === token.length && timingSafeEqual(given, token);
}

/**
 * @param {IncomingMessage} request
 * @returns {Promise<Buffer>}
 */
function readBody(request) {
  return new Promise((resolve, reject) => {
    const limit = `a request holds at most ${MAX_BODY_MIB} MiB`;
    const refuseSize = () => reject(new HttpError(413, "payload_too_large", limit));
    if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) return refuseSize();

    /** @type {Buffer[]} */
    let chunks = [];
    let size = 0;
    request.on("data", (chunk) => {
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) return chunks.push(chunk);
      chunks = [];
      refuseSize();
    });
    request.on("end", () => resolve(Buffer.concat(chunks)));
    request.on("error", () => reject(new HttpError(400, "bad_request", "body: it broke off")));
  });
}
