import assert from "node:assert/strict";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { start } from "./harness.mjs";

const inKit = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

for (const installed of [false, true]) {
  test(`a module imports the kit with ${installed ? "its own copy" : "nothing"} installed`, async (t) => {
    const folder = mkdtempSync(join(tmpdir(), "lf kit #"));
    t.after(() => rmSync(folder, { recursive: true }));
    const copy = (from, to) => cpSync(inKit(from), join(folder, to), { recursive: true });
    copy("src", "runner");
    copy("examples/specimen.mjs", "specimen.mjs");
    for (const part of installed ? ["src", "package.json"] : []) {
      copy(part, `node_modules/@lf/kit/${part}`);
    }
    const files = ["runner/run.mjs", "specimen.mjs"].map((file) => join(folder, file));
    const call = await start(t, process.execPath, ...files);
    const { error } = await call("fail", { code: "own", message: "no" });
    assert.deepEqual(error, { code: "own", message: "no", retryable: false });
  });
}

test("CommonJS that was compiled from `export default` is served", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "lf-kit"));
  t.after(() => rmSync(folder, { recursive: true }));
  const source = `Object.defineProperty(exports, "__esModule", { value: true });
    exports.default = require("@lf/kit").defineModule({ adapterType: "compiled" });`;
  writeFileSync(join(folder, "main.cjs"), source);
  const call = await start(t, process.execPath, inKit("src/run.mjs"), join(folder, "main.cjs"));
  assert.equal((await call("manifest")).result.adapterType, "compiled");
});
