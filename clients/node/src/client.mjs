// The client: finding a host, and the requests that are about no single module or listen.

/** @import * as api from "@lf/client" */

import { once } from "node:events";
import { connect } from "node:net";
import { createAwaits } from "./awaits.mjs";
import { projectEndpoint, urlEndpoint } from "./endpoint.mjs";
import { RefusedError, SetupError } from "./errors.mjs";
import { createFiles } from "./files.mjs";
import { createListen, createListens } from "./listens.mjs";
import { createModule } from "./module.mjs";
import { Project } from "./project.mjs";
import { duration, segment, Transport } from "./transport.mjs";

/** @implements {api.Client} */
export class Client {
  #transport;

  /** @param {api.ClientOptions | Project} host */
  constructor(host) {
    const transport =
      host instanceof Project
        ? new Transport(projectEndpoint(host), host.token())
        : new Transport(urlEndpoint(host.url, host.ca), host.token);
    this.#transport = transport;
    this.files = createFiles(transport);
    this.awaits = createAwaits(transport);
    this.listens = createListens(transport);
    this.runs = createRuns(transport);
    this.connections = createConnections(transport);
  }

  static async discover() {
    const { LF_URL: url, LF_API_TOKEN: token, LF_CONFIG } = process.env;
    if (!url) return Client.forProject(LF_CONFIG);
    if (!token?.trim()) throw new SetupError("LF_URL is set, so LF_API_TOKEN must be set too");
    return new Client({ url, token });
  }

  /** @param {string} [path] */
  static async forProject(path) {
    const project = new Project(path);
    // A host that was killed leaves its record, and Node cannot ask whether that is still locked.
    const socket = connect(project.socket());
    await once(socket, "connect").catch((cause) => Promise.reject(project.noHost(cause)));
    socket.destroy();
    return new Client(project);
  }

  /** @type {api.Client["module"]} */
  module(name, options = {}) {
    return createModule(this.#transport, name, options);
  }

  /** @type {api.Client["listen"]} */
  listen(name) {
    return createListen(this.#transport, name);
  }

  /** @type {api.Client["action"]} */
  action(name, input, { signal, ...options } = {}) {
    const json = { ...options, input, timeout: duration(options.timeout) };
    return this.#transport.send("POST", `/v1/actions/${segment(name)}`, { json, signal });
  }
}

/** @type {(transport: Transport) => api.Runs} */
const createRuns = (transport) => ({
  async spend(id) {
    try {
      return await transport.send("GET", `/v1/runs/${segment(id)}`);
    } catch (error) {
      if (error instanceof RefusedError && error.status === 404) return null;
      throw error;
    }
  },

  async end(id, { result = null, failure } = {}) {
    // An error's message is not enumerable, so it would be left out.
    const json = failure
      ? { failure: { code: failure.code, message: failure.message } }
      : { result };
    await transport.send("POST", `/v1/runs/${segment(id)}/end`, { json });
  },
});

/** @type {(transport: Transport) => api.Connections} */
const createConnections = (transport) => ({
  list: async () => (await transport.send("GET", "/v1/credentials")).connections,
  add: (name, json) => transport.send("PUT", `/v1/credentials/${segment(name)}`, { json }),
  delete: (name) => transport.send("DELETE", `/v1/credentials/${segment(name)}`),
});
