/// <reference types="node" />

import assert from "node:assert/strict";
import { test } from "node:test";
import { testModule } from "@lf/kit/testing";
import module from "./module.ts";

test("it greets by name", async () => {
  const plugins = await testModule(module);

  const { text } = await plugins.call("invokePlugin", { name: "greet", config: { name: "world" } });

  assert.equal(text, "Hello, world!");
});

test("the name is required", async () => {
  const plugins = await testModule(module);

  await assert.rejects(plugins.call("invokePlugin", { name: "greet" }), { code: "bad_request" });
});
