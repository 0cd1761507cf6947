// `.ci/run` installs the package, and names its `lf-kit` in LF_KIT and a module beside it in GREET.

import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "./harness.mjs";

test("the installed command serves a module", async (t) => {
  const call = await start(t, process.env.LF_KIT, process.env.GREET);
  const greeting = await call("invokePlugin", { name: "sayHello", config: { name: "world" } });
  assert.deepEqual(greeting, { ok: true, result: { text: "Hello, world!" } });
});
