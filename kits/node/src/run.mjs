#!/usr/bin/env node
// Serves the module that a file exports.

import { statSync } from "node:fs";
import modules from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { StartError } from "./errors.mjs";
import * as kit from "./index.mjs";
import { KIT, resolve } from "./resolve.mjs";

const USAGE = `usage: lf-kit FILE

Serves the module that FILE exports by default: on MODULE_SOCKET, else on the loopback PORT.

example: PORT=4200 lf-kit greet.mjs`;

/**
 * Lets `file` import the kit. If it has its own copy installed, that copy is used instead.
 * @param {URL} file
 */
function makeKitImportable(file) {
  try {
    modules.createRequire(file).resolve("@lf/kit");
  } catch {
    // `register` costs a thread, which `registerHooks` (Node 22.15) does not.
    if (modules.registerHooks) {
      modules.registerHooks({ resolve });
      // In Node 22, the `require` of a TypeScript file looks for a package before any hook runs.
      answerForKit("_resolveFilename", fileURLToPath(KIT));
    } else {
      modules.register?.("./resolve.mjs", import.meta.url);
      // The hooks of `register` do not see `require`.
      answerForKit("_load", kit);
    }
  }
}

/**
 * Makes a function of Node's CommonJS loader return `answer` for the kit, where no hook can.
 * @param {string} name
 * @param {unknown} answer
 */
function answerForKit(name, answer) {
  const original = Reflect.get(modules, name);
  /** @type {(specifier: string, ...rest: unknown[]) => unknown} */
  const replacement = (specifier, ...rest) =>
    specifier === "@lf/kit" ? answer : original.call(modules, specifier, ...rest);
  Reflect.set(modules, name, replacement);
}

/** @param {string} path */
async function load(path) {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) {
    throw new StartError(`${path} is not a file; name a module's JavaScript or TypeScript file`);
  }
  const file = pathToFileURL(path);
  makeKitImportable(file);
  const { default: exported } = await import(file.href).catch((error) => {
    throw explainTypeScript(error);
  });
  // CommonJS that was compiled from `export default` has the module one level down.
  const module = exported?.__esModule ? exported.default : exported;
  if (module === undefined) {
    throw new StartError(`${path} exports no module; add \`export default defineModule({ … })\``);
  }
  return module;
}

/**
 * Says what to do if `error` is Node's refusal of a TypeScript file. Returns any other as it is.
 * @param {NodeJS.ErrnoException | undefined} error
 */
function explainTypeScript(error) {
  if (error?.code !== "ERR_UNKNOWN_FILE_EXTENSION" || !/\.[cm]?ts$/.test(error.message)) {
    return error;
  }
  return new StartError(
    `Node ${process.versions.node} does not run TypeScript (${error.message}); put Node 22.18 or later first on PATH, or compile the module and name its .js file`,
  );
}

const args = process.argv.slice(2);
if (args.includes("--help") || args.includes("-h")) {
  console.log(USAGE);
} else if (args.length !== 1) {
  console.error(USAGE);
  process.exitCode = 2;
} else {
  await kit.serve(load(args[0]));
}
