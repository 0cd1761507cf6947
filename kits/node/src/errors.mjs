// The errors that fail a call, a request or the module's start.

/** @import * as Kit from "@lf/kit" */

import { inspect } from "node:util";

/** Replaces `instanceof`, since a module may import one copy of the kit and run on another. */
const BRAND = Symbol.for("@lf/kit.ModuleError");

/** @implements {Kit.ModuleError} */
export class ModuleError extends Error {
  name = "ModuleError";
  /**
   * `params` puts the method before the message. `module` picks the code by the module's kind.
   * @type {"params" | "module" | undefined}
   */
  blame;
  /**
   * The answer's `retryAfter`, if this error ends the call.
   * @type {number | undefined}
   */
  retryAfterMs;

  /**
   * @param {string} code
   * @param {string} message
   * @param {Kit.ModuleErrorOptions} [options]
   */
  constructor(code, message, options = {}) {
    super(message, options);
    this.code = String(code);
    this.retryable = Boolean(options.retryable);
    this.data = options.data;
    Object.defineProperty(this, BRAND, { value: true });
  }

  /**
   * @param {string} path
   * @param {string} problem
   */
  static badRequest(path, problem) {
    const error = new ModuleError("bad_request", `${path}: ${problem}`);
    error.blame = "params";
    return error;
  }
}

/**
 * Fails the call as `adapter_error`, or as `module_error` in a core module.
 * @param {string} message
 */
export function internalError(message, retryable = false) {
  const error = new ModuleError("adapter_error", message, { retryable });
  error.blame = "module";
  return error;
}

/**
 * @param {unknown} thrown
 * @returns {thrown is ModuleError}
 */
export const isModuleError = (thrown) => thrown instanceof Error && BRAND in thrown;

/** Stops the module from starting. Only the message is printed, with no stack trace. */
export class StartError extends Error {}

/** Refuses a request with an HTTP status, and not with an answer envelope. */
export class HttpError extends Error {
  /**
   * @param {number} status
   * @param {string} code
   * @param {string} message
   * @param {Record<string, string>} [headers]
   */
  constructor(status, code, message, headers = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.headers = headers;
  }
}

/**
 * Joins the messages of an error and its causes, since "fetch failed" alone explains nothing.
 * @param {unknown} thrown
 * @returns {string}
 */
export function errorMessage(thrown, causes = 4) {
  if (!(thrown instanceof Error)) return typeof thrown === "string" ? thrown : inspect(thrown);
  const text = String(thrown.message || thrown.name);
  return thrown.cause && causes ? `${text}: ${errorMessage(thrown.cause, causes - 1)}` : text;
}

/**
 * Escapes control characters, so that the text stays on one line and cannot control a terminal.
 * @param {string} text
 */
export const oneLine = (text) => text.replace(/\p{Cc}/gu, (c) => inspect(c).slice(1, -1));

/**
 * Shortens and escapes untrusted text for use in a message.
 * @param {string} text
 */
export const excerpt = (text) => oneLine(text.length > 80 ? `${text.slice(0, 80)}…` : text);
