// Serves fakes on loopback. A test has nothing to close: they do not keep the process alive.

/** @import { RequestListener } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { Doors } from "./doors.mjs" */

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer, text } from "node:stream/consumers";
import { errorMessage, HttpError } from "../errors.mjs";
import { isFileRequest, sendFile, setOfferOrigin } from "../files.mjs";
import { parse, stringify } from "../json.mjs";

/** @type {Map<string, (body: any) => unknown>} What answers each path of the shared server. */
const routes = new Map();
/** @type {Promise<string> | undefined} One server holds all doors, as a process has one for offers. */
let shared;

/** @param {RequestListener} listener */
async function listen(listener) {
  const server = createServer(listener).unref();
  // An idle connection stays open, so that none is closed under a request.
  server.keepAliveTimeout = 0;
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {AddressInfo} */ (server.address()).port;
}

/**
 * Serves one module's doors, and the files that it offers.
 * @param {Doors} doors
 */
export async function serveDoors(doors) {
  shared ??= listen(answerRoute).then((port) => {
    setOfferOrigin(String(port));
    return `http://127.0.0.1:${port}`;
  });
  const [origin, path] = [await shared, `/api/public/adapter/${crypto.randomUUID()}`];
  for (const [name, door] of Object.entries(doors)) routes.set(`${path}/${name}`, door);
  return { origin, base: origin + path };
}

/**
 * Returns a URL at `origin`, the doors' server, that serves `bytes`.
 * @param {string} origin
 * @param {Buffer} bytes
 */
export function serveBytes(origin, bytes) {
  const path = `/api/files/${crypto.randomUUID()}`;
  routes.set(path, () => bytes);
  return origin + path;
}

/** @type {RequestListener} */
async function answerRoute(request, response) {
  try {
    if (isFileRequest(request)) return sendFile(response);
    const route = routes.get(request.url ?? "");
    if (!route) throw new HttpError(404, "not_found", "the fake host has no such route");
    const answer = await route(parse((await text(request)) || "null"));
    response.end(Buffer.isBuffer(answer) ? answer : stringify(answer));
  } catch (error) {
    const { status, code } = error instanceof HttpError ? error : { status: 502, code: "failed" };
    response.writeHead(status).end(stringify({ error: code, message: errorMessage(error) }));
  }
}

/**
 * Serves a fake provider, and returns its base URL. If `answer` throws, the connection breaks.
 * @param {(request: Request) => Promise<Response>} answer
 */
export async function serveProvider(answer) {
  const port = await listen(async (request, response) => {
    try {
      const { method, url: path, headersDistinct } = request;
      const body = await buffer(request);
      const headers = Object.entries(headersDistinct).map(([name, values]) => [name, `${values}`]);
      const init = { method, headers, body: body.length ? body : undefined };
      const reply = await answer(new Request(`http://127.0.0.1:${port}${path}`, init));
      const bytes = Buffer.from(await reply.arrayBuffer());
      response.writeHead(reply.status, [...reply.headers].flat()).end(bytes);
    } catch (error) {
      console.error("the fake provider:", error);
      response.destroy();
    }
  });
  return `http://127.0.0.1:${port}`;
}
