// The socket or loopback port that a module answers on.

/** @import { AddressInfo } from "node:net" */

import { once } from "node:events";
import { lstatSync, unlinkSync } from "node:fs";
import { connect, Server } from "node:net";
import { explain, StartError } from "./errors.mjs";

/** Node would bind a longer path cut short. */
const LONGEST_PATH = process.platform === "linux" ? 107 : 103;

/**
 * Binds where the environment says. `address` is as the `listening` line spells it.
 * @param {Server} server
 * @returns {Promise<{ address: string, close(): void }>}
 */
export async function listen(server) {
  const { MODULE_SOCKET: path, PORT: port } = process.env;
  try {
    return await (path ? onSocket(server, path) : onPort(server, port || "0"));
  } catch (cause) {
    const where = path ? `MODULE_SOCKET "${path}"` : `PORT "${port}"`;
    throw new StartError(`cannot listen on ${where}: ${explain(cause)}`);
  }
}

/**
 * An HTTP server's own `close` would also cut off an answer that is still being sent.
 * @param {Server} server
 */
const stopAccepting = (server) => Server.prototype.close.call(server);

/**
 * @param {Server} server
 * @param {string} port
 */
async function onPort(server, port) {
  if (!/^\d+$/.test(port) || Number(port) > 65535) {
    throw new Error("set it to a number up to 65535, or to 0 to pick one");
  }
  await once(server.listen(Number(port), "127.0.0.1"), "listening");
  const bound = /** @type {AddressInfo} */ (server.address());
  return { address: String(bound.port), close: () => stopAccepting(server) };
}

/**
 * @param {Server} server
 * @param {string} path
 */
async function onSocket(server, path) {
  if (Buffer.byteLength(path) > LONGEST_PATH) {
    throw new Error(`it is longer than ${LONGEST_PATH} bytes; choose a shorter path`);
  }
  await removeDeadSocket(path);
  await once(server.listen({ path }), "listening");
  const inode = () => lstatSync(path, { throwIfNoEntry: false })?.ino;
  const own = inode();
  // Closing removes whatever is at the path. If that is a successor's, no caller gets here anyway.
  const close = () => server.listening && inode() === own && stopAccepting(server);
  process.on("exit", close);
  return { address: `unix:${path}`, close };
}

/**
 * Only a refused connection proves a socket dead: one with a full backlog fails otherwise.
 * @param {string} path
 */
async function removeDeadSocket(path) {
  const file = lstatSync(path, { throwIfNoEntry: false });
  if (!file) return;
  if (!file.isSocket()) throw new Error("it exists and is not a socket; choose another path");
  const probe = connect({ path });
  const failure = await once(probe, "connect").then(
    () => undefined,
    (error) => error,
  );
  probe.destroy();
  if (failure?.code === "ECONNREFUSED") return unlinkSync(path);
  if (failure && failure.code !== "EAGAIN") throw failure;
  throw new Error("another process listens there; stop it or choose another path");
}
