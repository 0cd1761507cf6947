import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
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

test("a module exits on SIGTERM with a debugger attached", { timeout: 45_000 }, async (t) => {
  const args = ["--inspect=127.0.0.1:0", inKit("src/run.mjs"), inKit("examples/greet.mjs")];
  const child = spawn(process.execPath, args, { env: {} });
  t.after(() => child.kill("SIGKILL"));
  const [[banner]] = await Promise.all(
    [child.stderr, child.stdout].map((stream) => once(createInterface(stream), "line")),
  );
  const headers = {
    connection: "Upgrade",
    upgrade: "websocket",
    "sec-websocket-key": Buffer.alloc(16).toString("base64"),
  };
  const [, socket] = await once(get(banner.replace(/.* ws:/, "http:"), { headers }), "upgrade");
  t.after(() => socket.destroy());
  // A debugger hangs up when it is sent a close frame, which is the only frame that can come.
  socket.on("data", () => socket.end());

  child.kill("SIGTERM");

  assert.deepEqual(await once(child, "exit"), [0, null]);
});
