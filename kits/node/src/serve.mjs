// Serving a module as a process, from its `listening` line to its exit.

/** @import { ServerResponse } from "node:http" */
/** @import { Module, Service } from "@lf/kit" */

import { createServer } from "node:http";
import { StartError } from "./errors.mjs";
import { reply } from "./exchange.mjs";
import { offerAt, sendFile, wantsFile } from "./files.mjs";
import { listen } from "./listener.mjs";
import { createService } from "./service.mjs";

const TIMEOUTS = {
  // `lf` drops its idle connections far sooner, so none is closed under a request.
  keepAliveTimeout: 30_000,
  headersTimeout: 30_000,
  requestTimeout: 60_000,
  connectionsCheckingInterval: 5_000,
};

/** @param {Module | Promise<Module>} module */
export async function serve(module) {
  // A log that nobody reads any more is no reason to drop calls.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  if (process.env.LF_EXIT_WITH_PARENT === "1") {
    // No drain: the parent was the only caller.
    const exit = () => process.exit(0);
    process.stdin.on("end", exit).on("error", exit).resume();
  }
  try {
    await start(createService(await module), readToken());
  } catch (error) {
    // Node reports anything else best itself: only it can show the line of a syntax error.
    if (!(error instanceof StartError)) throw error;
    console.error(`error: ${error.message}`);
    process.exit(1);
  }
}

function readToken() {
  const token = process.env.MODULE_TOKEN;
  // Usually `MODULE_TOKEN=$MISSPELLED`, whose author did not mean to let everyone in.
  if (token === "") {
    throw new StartError(
      "MODULE_TOKEN is empty; give it a value, or unset it to let every caller in",
    );
  }
  return token === undefined ? undefined : Buffer.from(token);
}

/**
 * @param {Service} service
 * @param {Buffer | undefined} token
 */
async function start(service, token) {
  let inFlight = 0;
  let draining = false;
  const exitIfDrained = () => draining && inFlight === 0 && process.exit(0);

  const server = createServer(TIMEOUTS, async (request, response) => {
    inFlight++;
    const closed = sentOrAbandoned(response);
    if (wantsFile(request)) {
      sendFile(response);
    } else {
      const { status, headers, body } = await reply(service, token, request);
      response.writeHead(status, {
        "content-type": "application/json",
        "content-length": Buffer.byteLength(body),
        ...headers,
        ...(draining && { connection: "close" }),
      });
      response.end(body);
    }
    // A call is over once its handler has ended and its answer has left, or its caller has.
    await closed;
    inFlight--;
    exitIfDrained();
  });
  // A caller that has only finished sending still gets its answer.
  Object.assign(server, { httpAllowHalfOpen: true });

  const listening = listen(server);
  // Set before the socket exists, so that no signal can leave its file behind.
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.on(signal, async () => {
      if (draining) process.exit(0);
      draining = true;
      (await listening).close();
      exitIfDrained();
    });
  }
  const { address } = await listening;
  offerAt(address);
  server.on("error", (error) => console.error(`cannot accept a connection: ${error.message}`));
  console.log(`listening ${address}`);
}

/**
 * Watches the socket too: a pipelined response that never gets its turn is never closed.
 * @param {ServerResponse} response
 */
function sentOrAbandoned(response) {
  const { socket } = response.req;
  return new Promise((resolve) => {
    socket.on("close", resolve);
    response.on("finish", () => resolve(socket.off("close", resolve)));
  });
}
