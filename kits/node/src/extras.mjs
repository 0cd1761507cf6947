// Collects an answer's `credentialUpdate`, `cost` and `retryAfter`. The values are checked when
// added and kept outside the handler, so they are sent even if it fails.

/** @import { Credential, CredentialSpec, Json } from "@lf/kit" */

import { excerpt, internalError } from "./errors.mjs";
import { isObject } from "./shape.mjs";

/** The longest `retryAfter` that a host accepts: 3650 days. */
export const MAX_RETRY_AFTER_MS = 3650 * 86_400_000;

const TOKEN_FIELDS = ["access_token", "refresh_token", "expires_at"];

export class Extras {
  /**
   * The keys to add to the answer envelope.
   * @type {{
   *   credentialUpdate?: Credential,
   *   cost?: { microdollars: number, label: string }[],
   *   retryAfter?: number,
   * }}
   */
  keys = {};
  #credential;
  #declared;

  /**
   * @param {Credential | null | undefined} credential Updates change this object in place.
   * @param {CredentialSpec[]} declared
   */
  constructor(credential, declared) {
    this.#credential = credential;
    this.#declared = declared;
  }

  /** @param {Record<string, string | null | undefined>} fields */
  updateCredential(fields) {
    /** @param {string} problem */
    const invalid = (problem) => internalError(`cannot update the credential: ${problem}`);
    if (!this.#credential) throw invalid("the call carries none");
    if (!isObject(fields)) throw invalid("give an object of fields");
    const { name } = this.#credential;
    const spec = this.#declared.find((declared) => declared.name === name);
    /** @type {Record<string, string>} */
    const changed = {};
    for (const [field, value] of Object.entries(fields)) {
      if (!declaresField(spec, field)) {
        throw invalid(`"${excerpt(name)}" declares no field "${excerpt(field)}"`);
      }
      if (typeof value === "string") changed[field] = value;
      else if (value !== undefined && value !== null) throw invalid(`"${field}" must be a string`);
    }
    if (!Object.keys(changed).length) return;
    Object.assign(this.#credential.fields, changed);
    this.keys.credentialUpdate ??= { name, fields: {} };
    Object.assign(this.keys.credentialUpdate.fields, changed);
  }

  /**
   * @param {number} microdollars
   * @param {string} label
   */
  charge(microdollars, label) {
    if (!Number.isFinite(microdollars) || microdollars < 0 || typeof label !== "string") {
      throw internalError("cannot charge: give the microdollars, zero or more, and a label");
    }
    this.keys.cost ??= [];
    this.keys.cost.push({ microdollars, label });
  }

  /**
   * Adds the lines of an answer's `cost`, if it has one.
   * @param {Json} answer
   */
  addCostOf(answer) {
    for (const { microdollars, label } of answer?.cost ?? []) this.charge(microdollars, label);
  }

  /** @param {number} ms */
  retryAfter(ms) {
    if (typeof ms !== "number" || !(ms >= 0)) {
      throw internalError("cannot ask for quiet: give the milliseconds, zero or more");
    }
    const seconds = Math.min(ms, MAX_RETRY_AFTER_MS) / 1000;
    this.keys.retryAfter = Math.max(this.keys.retryAfter ?? 0, seconds);
  }
}

/**
 * @param {CredentialSpec | undefined} spec
 * @param {string} field
 */
function declaresField(spec, field) {
  if (spec?.kind === "oauth2" && TOKEN_FIELDS.includes(field)) return true;
  return spec?.fields?.some(({ name }) => name === field) ?? false;
}
