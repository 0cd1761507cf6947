// Finds a project, and the socket and token of the host that runs it.

import { existsSync, lstatSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { tooRich, Variables, withHome } from "./dotenv.mjs";
import { NoHostError, SetupError } from "./errors.mjs";

const FILE_NAME = "lf.yaml";
const NEAR_MISS = /^\s*\.*lf(\.yml)*(\.ya?ml)(\.txt)*\s*$/i;
const RECORD_VERSION = 1;
/** The value is quoted without escapes, or starts with no character that YAML gives a meaning. */
const PLAIN_STATE_DIR =
  /^stateDir[ \t]*:[ \t]+(?:'([^'\n]+)'|"([^"\\\n]+)"|([^\s'"&*!|>[{#].*?))(?:[ \t]+#.*|[ \t]*)$(?!\s*\n[ \t]+\S)/m;

export class Project {
  #root;
  #variables;
  #stateDir;

  /** @param {string} [path] An `lf.yaml` or its folder. By default, the nearest one upwards. */
  constructor(path) {
    const file = path ? named(withHome(path, "the project's path")) : nearest(process.cwd());
    // Only the folder is resolved: an lf.yaml that is a link belongs where the link is.
    this.#root = realpathSync.native(dirname(file));
    const dotenv = join(this.#root, ".env");
    this.#variables = new Variables(isFolder(dotenv) ? "" : readText(dotenv), dotenv);
    const given = this.#variables.get("LF_STATE_DIR");
    const folder = process.env.LF_STATE_DIR ? process.cwd() : this.#root;
    const stateDir = given || this.#configuredStateDir(join(this.#root, basename(file)));
    this.#stateDir = under(folder, withHome(stateDir, "the state folder's path"));
  }

  /** Reads the record each time, since a host that starts again may have another socket. */
  socket() {
    const path = `${this.#stateDir}/host.json`;
    const text = readText(path);
    if (!text.trim()) throw this.noHost();
    const { version, socket } = parseRecord(text, path);
    if (version !== RECORD_VERSION) {
      const problem = `its format is version ${version}, and this client reads ${RECORD_VERSION}`;
      throw new SetupError(`cannot read ${path}: ${problem}; use the client of the lf that runs`);
    }
    // Another user may have taken the path that a dead host left, and must not get the token.
    try {
      if (lstatSync(socket).uid === statSync(path).uid) return socket;
    } catch (cause) {
      throw this.noHost(cause);
    }
    throw this.noHost();
  }

  token() {
    const path = `${this.#stateDir}/api-token`;
    const token = this.#variables.get("LF_API_TOKEN")?.trim() || readText(path).trim();
    if (!token) throw new SetupError(`there is no ${path}; set LF_API_TOKEN as the host has it`);
    return token;
  }

  /** @param {unknown} [cause] */
  noHost(cause) {
    const message = `lf is not running in ${this.#root}; start it with \`lf up\``;
    return new NoHostError(message, cause ? { cause } : {});
  }

  /** @param {string} file */
  #configuredStateDir(file) {
    const text = readText(file).replace(/^[ \t]*#.*/gm, "");
    const where = `stateDir in ${file}`;
    if (!/\bstateDir\b/.test(text.replace(/[ \t]#[^'"\n]*$/gm, ""))) return ".lf";
    const [, single, double, bare] = PLAIN_STATE_DIR.exec(text) ?? [];
    const written = single ?? double ?? bare;
    const isNull = /^(~|null)$/i.test(bare);
    if (!written || isNull || text.match(/^stateDir\b/gm)?.length !== 1) throw tooRich(where);
    const path = this.#variables.expand(written, where);
    if (!path) throw new SetupError(`${where} is empty; name a folder`);
    return path;
  }
}

/**
 * `path.resolve` would drop a `..` that follows a link, and so name another folder.
 * @type {(folder: string, path: string) => string}
 */
const under = (folder, path) => (isAbsolute(path) ? path : `${folder}/${path}`);

/** @param {string} path */
const isFolder = (path) => existsSync(path) && statSync(path).isDirectory();

/** @param {string} path */
function named(path) {
  const file = isFolder(path) ? `${path}/${FILE_NAME}` : path;
  if (existsSync(file)) return file;
  throw new SetupError(`${file}: no such file; check the path, or run \`lf init\` there`);
}

/** @param {string} start */
function nearest(start) {
  for (let folder = start; ; folder = dirname(folder)) {
    const file = join(folder, FILE_NAME);
    if (lstatSync(file, { throwIfNoEntry: false })) return file;
    const nearMiss = namesIn(folder).find((name) => NEAR_MISS.test(name));
    if (nearMiss) throw new SetupError(`${join(folder, nearMiss)}: rename it to ${FILE_NAME}`);
    if (folder === dirname(folder)) {
      const advice = "name a project with LF_CONFIG, or a host with LF_URL and LF_API_TOKEN";
      throw new SetupError(`there is no ${FILE_NAME} in ${start} or any folder above; ${advice}`);
    }
  }
}

/**
 * A folder on the way up may be one that this user can pass through and not list.
 * @param {string} folder
 */
function namesIn(folder) {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/**
 * A file's text with plain line ends. A missing file is empty.
 * @param {string} path
 */
function readText(path) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
    return text.replace(/\r\n?/g, "\n");
  } catch (cause) {
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (cause);
    if (code === "ENOENT") return "";
    const advice = code === "EACCES" ? "; run as lf's user, or set LF_URL and LF_API_TOKEN" : "";
    throw new SetupError(`cannot read ${path}: ${message}${advice}`, { cause });
  }
}

/** @type {(text: string, path: string) => { version: number, socket: string }} */
function parseRecord(text, path) {
  try {
    return { ...JSON.parse(text) };
  } catch (cause) {
    throw new SetupError(`${path} is damaged; \`lf up\` writes it again`, { cause });
  }
}
