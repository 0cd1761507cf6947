// Turns a request envelope into an answer envelope, independently of HTTP.

/** @import { Context, Handler, Kv, Module, Service } from "@lf/kit" */
/** @import { Host } from "./host.mjs" */

import { formatWithOptions } from "node:util";
import { NO_ACTION } from "./actions.mjs";
import { doorsUrl } from "./door.mjs";
import {
  errorMessage,
  excerpt,
  HttpError,
  isModuleError,
  ModuleError,
  oneLine,
} from "./errors.mjs";
import { Extras } from "./extras.mjs";
import { limitedFetch } from "./fetch.mjs";
import { files } from "./files.mjs";
import { REAL_HOST } from "./host.mjs";
import { parse, stringify } from "./json.mjs";
import { createKv } from "./kv.mjs";
import { Limits } from "./limits.mjs";
import { maskSecrets } from "./masked.mjs";
import { compile } from "./module.mjs";
import { invalidatePlugin } from "./plugins.mjs";
import { arrive, emit, wake } from "./push.mjs";
import { check } from "./shape.mjs";
import { CONTEXT, ENVELOPE, PARAMS } from "./shapes.mjs";
import { slots } from "./slots.mjs";

const NO_SCOPE = "<none>";
const ONE_LINE = { breakLength: Infinity, compact: true };
const utf8 = new TextDecoder("utf-8", { fatal: true });

/** @typedef {{ method: string, [key: string]: any }} Envelope */

/**
 * @param {Module} module
 * @returns {Service}
 */
export const createService = (module) => hostedService(compile(module), REAL_HOST);

/**
 * @param {ReturnType<typeof compile>} compiled
 * @param {Omit<Host, "declared">} given
 * @returns {Service}
 */
export function hostedService({ manifest, handlers }, given) {
  const faultCode = manifest.kind === "core" ? "module_error" : "adapter_error";
  const host = { ...given, declared: manifest.adapterType ?? manifest.name ?? "" };
  const kv = createKv(host);
  return {
    async answer(body, team) {
      const request = readEnvelope(body);
      const extras = new Extras(request.credential, manifest.credentials ?? []);
      try {
        const handler = route(handlers, request);
        maskSecrets(request);
        const ctx = context(request, host, kv, team, extras);
        const result = (await handler(request.params, ctx)) ?? null;
        return stringify({ ok: true, result, ...extras.keys });
      } catch (thrown) {
        if (isModuleError(thrown) && thrown.retryAfterMs !== undefined)
          extras.retryAfter(thrown.retryAfterMs);
        const error = callError(thrown, request.method, faultCode);
        return stringify({ ok: false, error, ...extras.keys });
      }
    },
  };
}

/**
 * @param {string | Uint8Array} body
 * @returns {Envelope}
 */
function readEnvelope(body) {
  let request;
  try {
    request = parse(typeof body === "string" ? body : utf8.decode(body));
  } catch {
    // The parser's own message quotes the body, which may hold a secret.
    throw new HttpError(400, "bad_request", "body: not valid JSON");
  }
  const fault = check(ENVELOPE, request, "body");
  if (fault) throw new HttpError(400, "bad_request", `${fault.path}: ${fault.problem}`);
  request.params ??= {};
  return request;
}

/**
 * Validates a request, and returns its handler.
 * @param {Map<string, Handler>} handlers
 * @param {Envelope} request
 */
function route(handlers, request) {
  const { method, params } = request;
  const version = request.protocolVersion ?? "2";
  if (version !== "2") {
    const given = typeof version === "string" ? version : `${stringify(version)} (not a string)`;
    const message = `adapter protocol version ${excerpt(given)} is not supported; versions read: "2"`;
    throw new ModuleError("protocol_version", message);
  }
  const handler = handlers.get(method);
  if (!handler) {
    const message = `no method "${excerpt(method)}"; \`manifest\` lists them`;
    throw new ModuleError("method_not_implemented", message);
  }
  const shape = PARAMS.get(method);
  const fault = (shape && check(shape, params, "params")) ?? check(CONTEXT, request, "body");
  if (fault) throw ModuleError.badRequest(fault.path, fault.problem);
  if (method === "ensureEventSubscription") {
    // A subscription by edge names no events, and a handler may still read the lists.
    params.events ??= [];
    if (params.current) params.current.events ??= [];
  }
  return handler;
}

/**
 * @param {Envelope} request
 * @param {Host} host
 * @param {Kv} kv
 * @param {string | undefined} team
 * @param {Extras} extras
 * @returns {Context}
 */
function context(request, host, kv, team, extras) {
  const { method, settings, credential, cacheScopeId, hostLimits, inbound, hostRelease } = request;
  const limits = new Limits(hostLimits, extras);
  /** @type {Context["log"]} */
  const log = (...parts) => {
    host.log(oneLine(`${method}: ${formatWithOptions(ONE_LINE, ...parts)}`));
  };
  return {
    settings: settings ?? {},
    credential: credential ?? undefined,
    team,
    cacheScopeId: cacheScopeId === NO_SCOPE ? undefined : (cacheScopeId ?? undefined),
    inboundUrl: inbound?.url,
    hostRelease: hostRelease ?? undefined,
    extractedContext: {},
    connection: {},
    action: NO_ACTION,
    kv,
    hasHost: doorsUrl(host) !== undefined,
    arrive: (arrivals, using) => arrive(host, arrivals, using),
    emit: (events, using) => emit(host, events, using),
    wake: (keys) => wake(host, keys),
    invalidatePlugin: (plugin, args) => invalidatePlugin(host, plugin, args),
    log,
    updateCredential: (fields) => extras.updateCredential(fields),
    charge: (microdollars, label) => extras.charge(microdollars, label),
    retryAfter: (ms) => extras.retryAfter(ms),
    permit: (signal) => limits.permit(signal),
    fetch: limitedFetch(host, limits, log),
    ...slots(host, cacheScopeId ?? NO_SCOPE, extras),
    ...files,
  };
}

/**
 * Builds an answer's `error`. An unexpected exception is also logged with its stack trace.
 * @param {unknown} thrown
 * @param {string} method
 * @param {string} faultCode The code for an unexpected exception.
 * @returns {object}
 */
function callError(thrown, method, faultCode) {
  if (!isModuleError(thrown)) {
    console.error("%s:", method, thrown);
    return { code: faultCode, message: errorMessage(thrown), retryable: true };
  }
  const { code, message, retryable, data, blame } = thrown;
  try {
    stringify(data);
  } catch (cause) {
    const error = new TypeError(`the data of ${code} is not JSON`, { cause });
    return callError(error, method, faultCode);
  }
  return {
    code: blame === "module" ? faultCode : code,
    message: blame === "params" ? `${method}: ${message}` : message,
    retryable,
    data,
  };
}
