#!/usr/bin/env node
// Serves the module that a file exports.

import { statSync } from "node:fs";
import modules from "node:module";
import { pathToFileURL } from "node:url";
import { StartError } from "./errors.mjs";
import { resolve } from "./resolve.mjs";
import { serve } from "./serve.mjs";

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
    if (modules.registerHooks) modules.registerHooks({ resolve });
    else modules.register?.("./resolve.mjs", import.meta.url);
  }
}

/** @param {string} path */
async function load(path) {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) {
    throw new StartError(`${path} is not a file; name a module's .mjs file`);
  }
  const file = pathToFileURL(path);
  makeKitImportable(file);
  const exported = await import(file.href);
  if (exported.default === undefined) {
    throw new StartError(`${path} exports no module; add \`export default defineModule({ … })\``);
  }
  return exported.default;
}

const args = process.argv.slice(2);
if (args.includes("--help") || args.includes("-h")) {
  console.log(USAGE);
} else if (args.length !== 1) {
  console.error(USAGE);
  process.exitCode = 2;
} else {
  await serve(load(args[0]));
}
