// What an answer carries beside its outcome. It is checked as it is given and kept outside the
// handler, so that it is sent however the handler ends.

/** @import { Credential, CredentialSpec, Json } from "@lf/kit" */

import { excerpt, ownFault } from "./errors.mjs";
import { isObject } from "./shape.mjs";

/** The longest quiet that a host takes note of: 3650 days. */
export const LONGEST_QUIET_MS = 3650 * 86_400_000;

const TOKEN_FIELDS = ["access_token", "refresh_token", "expires_at"];

export class Extras {
  /**
   * As the answer spells them.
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
   * @param {Credential | null | undefined} credential The request's. Updates change it in place.
   * @param {CredentialSpec[]} declared
   */
  constructor(credential, declared) {
    this.#credential = credential;
    this.#declared = declared;
  }

  /** @param {Record<string, string | null | undefined>} fields */
  updateCredential(fields) {
    /** @param {string} problem */
    const refusal = (problem) => ownFault(`cannot update the credential: ${problem}`);
    if (!this.#credential) throw refusal("the call carries none");
    if (!isObject(fields)) throw refusal("give an object of fields");
    const { name } = this.#credential;
    const spec = this.#declared.find((it) => it.name === name);
    /** @type {Record<string, string>} */
    const changed = {};
    for (const [field, value] of Object.entries(fields)) {
      if (!holds(spec, field)) {
        throw refusal(`"${excerpt(name)}" declares no field "${excerpt(field)}"`);
      }
      if (typeof value === "string") changed[field] = value;
      else if (value !== undefined && value !== null) throw refusal(`"${field}" must be a string`);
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
      throw ownFault("cannot charge: give the microdollars, zero or more, and a label");
    }
    this.keys.cost ??= [];
    this.keys.cost.push({ microdollars, label });
  }

  /**
   * Adds the lines of an answer's `cost`, if it has one.
   * @param {Json} answer
   */
  chargeAsIn(answer) {
    for (const { microdollars, label } of answer?.cost ?? []) this.charge(microdollars, label);
  }

  /** @param {number} ms */
  retryAfter(ms) {
    if (typeof ms !== "number" || !(ms >= 0)) {
      throw ownFault("cannot ask for quiet: give the milliseconds, zero or more");
    }
    const seconds = Math.min(ms, LONGEST_QUIET_MS) / 1000;
    this.keys.retryAfter = Math.max(this.keys.retryAfter ?? 0, seconds);
  }
}

/**
 * @param {CredentialSpec | undefined} spec
 * @param {string} field
 */
function holds(spec, field) {
  if (spec?.kind === "oauth2" && TOKEN_FIELDS.includes(field)) return true;
  return spec?.fields?.some(({ name }) => name === field) ?? false;
}
