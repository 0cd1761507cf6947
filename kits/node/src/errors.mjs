// How a call fails, and how a start does.

/** @import * as Kit from "@lf/kit" */

import { inspect } from "node:util";

/** Marks the error of every copy of the kit: a module may import one and be served by another. */
const BRAND = Symbol.for("@lf/kit.ModuleError");

/** @implements {Kit.ModuleError} */
export class ModuleError extends Error {
  name = "ModuleError";
  /**
   * Decides what the kit fills in once it knows the method and the module's kind.
   * @type {"params" | "module" | undefined}
   */
  blame;
  /**
   * The quiet that an answer asks for if this error ends its call.
   * @type {number | undefined}
   */
  quietMs;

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
 * The module's own fault: `adapter_error`, which a core module answers as `module_error`.
 * @param {string} message
 */
export function ownFault(message, retryable = false) {
  const error = new ModuleError("adapter_error", message, { retryable });
  error.blame = "module";
  return error;
}

/**
 * @param {unknown} thrown
 * @returns {thrown is ModuleError}
 */
export const isModuleError = (thrown) => thrown instanceof Error && BRAND in thrown;

/** Why a module cannot start. Its message says all, so no trace is shown. */
export class StartError extends Error {}

/** A request that is refused outside an envelope. */
export class Refusal extends Error {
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
 * A throw and its causes as one text: "fetch failed" alone tells nothing.
 * @param {unknown} thrown
 * @returns {string}
 */
export function explain(thrown, causes = 4) {
  if (!(thrown instanceof Error)) return typeof thrown === "string" ? thrown : inspect(thrown);
  const text = String(thrown.message || thrown.name);
  return thrown.cause && causes ? `${text}: ${explain(thrown.cause, causes - 1)}` : text;
}

/**
 * Spells out control characters, so that the text stays on its line and cannot steer a terminal.
 * @param {string} text
 */
export const oneLine = (text) => text.replace(/\p{Cc}/gu, (c) => inspect(c).slice(1, -1));

/**
 * Someone else's text, made fit for a message.
 * @param {string} text
 */
export const excerpt = (text) => oneLine(text.length > 80 ? `${text.slice(0, 80)}…` : text);
