// Reads the plain forms of a project's variables, as docs/clients.md lists them.
//
// A value in any other form is an error once it is needed, because a guess could name another host.

import { homedir } from "node:os";
import { SetupError } from "./errors.mjs";

/** A quoted value may span lines, and what it holds is not an assignment. */
const ASSIGNMENT =
  /^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=(?:[ \t]*'([^']*)'|[ \t]*"((?:[^"\\]|\\[\s\S])*)"|(.*))/gm;
const REFERENCE = /\$\{([A-Za-z_]\w*)(?::-([^${}]*))?\}|\$\$?/g;

/** The real environment, and behind it a `.env` file. */
export class Variables {
  /** @type {Map<string, string | SetupError>} */
  #fromFile = new Map();

  /**
   * @param {string} text The file's text.
   * @param {string} path
   */
  constructor(text, path) {
    for (const [, name, single, double, bare] of text.matchAll(ASSIGNMENT)) {
      const where = `${name} in ${path}`;
      try {
        this.#fromFile.set(name, single ?? this.#value(double, bare, where));
      } catch (error) {
        this.#fromFile.set(name, /** @type {SetupError} */ (error));
      }
    }
  }

  /** @param {string} name */
  get(name) {
    const value = process.env[name] ?? this.#fromFile.get(name);
    if (value instanceof SetupError) throw value;
    return value;
  }

  /**
   * @param {string} text
   * @param {string} where
   */
  expand(text, where) {
    return text.replace(REFERENCE, (_, name, fallback) => {
      if (!name) throw tooRich(where);
      const value = fallback === undefined ? this.get(name) : this.get(name) || fallback;
      if (value === undefined) throw new SetupError(`${where} names ${name}, which is not set`);
      return value;
    });
  }

  /**
   * @param {string | undefined} quoted
   * @param {string} bare
   * @param {string} where
   */
  #value(quoted, bare, where) {
    const text = quoted ?? bare.replace(/[ \t]#.*/, "").trim();
    if (text.includes("\\") || (quoted === undefined && /^['"`]|:~/.test(text)))
      throw tooRich(where);
    return this.expand(quoted ?? withHome(text, where), where);
  }
}

/**
 * @param {string} path
 * @param {string} where
 */
export function withHome(path, where) {
  if (/^~[^/]/.test(path)) throw tooRich(where);
  return path.replace(/^~/, homedir);
}

/** @param {string} where */
export function tooRich(where) {
  const advice = "write it plainly, or set LF_STATE_DIR, LF_API_TOKEN or LF_URL in the environment";
  return new SetupError(`${where} has a form that only lf itself reads; ${advice}`);
}
