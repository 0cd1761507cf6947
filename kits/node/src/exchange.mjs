// One HTTP request and its reply: all that is refused outside an envelope.

/** @import { IncomingMessage } from "node:http" */
/** @import { Service } from "@lf/kit" */

import { timingSafeEqual } from "node:crypto";
import { Refusal } from "./errors.mjs";

/** Room for the base64 of a 128 MiB file. */
const MAX_BODY_MIB = 172;
const MAX_BODY = MAX_BODY_MIB << 20;

/**
 * @param {Service} service
 * @param {Buffer | undefined} token
 * @param {IncomingMessage} request
 * @returns {Promise<{ status: number, body: string, headers?: Record<string, string> }>}
 */
export async function reply(service, token, request) {
  try {
    if (token && !bears(request, token)) {
      const headers = { "www-authenticate": "Bearer" };
      throw new Refusal(401, "unauthorized", "send the module's token as a bearer", headers);
    }
    if (request.method !== "POST") {
      const headers = { allow: "POST" };
      throw new Refusal(405, "method_not_allowed", "send a request envelope with POST", headers);
    }
    const team = request.headers["x-listen-fire-team"]?.toString();
    return { status: 200, body: await service.answer(await read(request), team) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const { status, code, message, headers } = error;
    return { status, headers, body: JSON.stringify({ error: code, message }) };
  }
}

/**
 * @param {IncomingMessage} request
 * @param {Buffer} token
 */
function bears(request, token) {
  const [, bearer = ""] = /^bearer (.*)/i.exec(request.headers.authorization ?? "") ?? [];
  // Node reads a header's bytes as Latin-1.
  const given = Buffer.from(bearer, "latin1");
  return given.length === token.length && timingSafeEqual(given, token);
}

/**
 * @param {IncomingMessage} request
 * @returns {Promise<Buffer>}
 */
function read(request) {
  return new Promise((resolve, reject) => {
    const refuseSize = () =>
      reject(new Refusal(413, "payload_too_large", `a request holds at most ${MAX_BODY_MIB} MiB`));
    if (Number(request.headers["content-length"]) > MAX_BODY) return refuseSize();

    /** @type {Buffer[]} */
    let chunks = [];
    let size = 0;
    request.on("data", (chunk) => {
      size += chunk.length;
      if (size <= MAX_BODY) return chunks.push(chunk);
      chunks = [];
      refuseSize();
    });
    request.on("end", () => resolve(Buffer.concat(chunks)));
    request.on("error", () => reject(new Refusal(400, "bad_request", "body: it broke off")));
  });
}
