// Runs a module as a process: listens, answers requests, and stops on a signal.

/** @import { ServerResponse } from "node:http" */
/** @import { Module, Service } from "@lf/kit" */

import { createServer } from "node:http";
import { createRequire } from "node:module";
import { StartError } from "./errors.mjs";
import { setOfferOrigin } from "./files.mjs";
import { listen } from "./listener.mjs";
import { proxyFetch } from "./proxy.mjs";
import { respond } from "./request.mjs";
import { createService } from "./service.mjs";

const TIMEOUTS = {
  // `lf`, or a proxy in front, drops an idle connection sooner, so none is closed under a request.
  keepAliveTimeout: 620_000,
  headersTimeout: 30_000,
  requestTimeout: 60_000,
  connectionsCheckingInterval: 5_000,
};

/** @param {Module | Promise<Module>} module */
export async function serve(module) {
  // A closed log pipe must not end the process.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  if (process.env.LF_EXIT_WITH_PARENT === "1") {
    // There is no need to drain, because the parent was the only caller.
    const exit = () => process.exit(0);
    process.stdin.on("end", exit).on("error", exit).resume();
  }
  process.on("exit", detachDebugger);
  proxyFetch();
  try {
    await start(createService(await module), readToken());
  } catch (error) {
    // Leave other errors to Node, which can show the line of a syntax error.
    if (!(error instanceof StartError)) throw error;
    console.error(`error: ${error.message}`);
    process.exit(1);
  }
}

/** Node would otherwise wait, as it exits, until an attached debugger disconnects. */
function detachDebugger() {
  // In a Node that was built without the inspector, loading it throws.
  if (!process.features.inspector) return;
  const inspector = createRequire(import.meta.url)("node:inspector");
  if (inspector.url()) inspector.close();
}

function readToken() {
  const token = process.env.MODULE_TOKEN;
  // An empty token usually comes from `MODULE_TOKEN=$MISSPELLED`, and must not let everyone in.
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

  const server = createServer(TIMEOUTS, async (_, response) => {
    inFlight++;
    const closed = sentOrAbandoned(response);
    const json = await respond(service, token, response);
    if (json) {
      const { status, headers, body } = json;
      response.writeHead(status, {
        "content-type": "application/json",
        "content-length": Buffer.byteLength(body),
        ...headers,
        ...(draining && { connection: "close" }),
      });
      response.end(body);
    }
    // A call is in flight until its answer is sent or its caller disconnects.
    await closed;
    inFlight--;
    exitIfDrained();
  });
  // A caller that has closed only its sending side still gets its answer.
  Object.assign(server, { httpAllowHalfOpen: true });

  const listening = listen(server);
  // Handle signals before the socket exists, so that no signal can leave its file behind.
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.on(signal, async () => {
      if (draining) process.exit(0);
      draining = true;
      (await listening).close();
      exitIfDrained();
    });
  }
  const { address } = await listening;
  setOfferOrigin(address);
  server.on("error", (error) => console.error(`cannot accept a connection: ${error.message}`));
  console.log(`listening ${address}`);
}

/**
 * Also watches the socket, because a pipelined response that is still queued emits no event.
 * @param {ServerResponse} response
 */
function sentOrAbandoned(response) {
  const { socket } = response.req;
  return new Promise((resolve) => {
    socket.on("close", resolve);
    response.on("finish", () => resolve(socket.off("close", resolve)));
  });
}
