import assert from "node:assert/strict";
import { test } from "node:test";
import { createService } from "@lf/kit";

const run = () => {};
const packaged = (plugins) => ({ plugins: { package: "@acme/x", plugins } });

test("a mistake in a definition is refused by its path", () => {
  for (const [mistake, message] of [
    [{ limit: [] }, /limit: unknown key; did you mean `limits`/],
    [{ settings: [{ name: "a", hidden: true }] }, /settings\[0\].hidden: unknown key; the keys/],
    [{ describe: run }, /describe: is a function; move it into `methods`/],
    [{ methods: { limits: [] } }, /methods.limits: expected a function, got an array/],
    [{ methods: ["describe"] }, /methods: expected an object, got an array/],
    [{ methods: new (class {})() }, /methods: is an instance of a class/],
    [{ methods: { manifest: run } }, /methods.manifest: the kit answers it/],
    [{ methods: { runPeriodic: run } }, /`runPeriodic` is listed, so declare `periodic`/],
    [{ adapterType: "My CRM" }, /adapterType: `My CRM` is not a valid name/],
    [{ limits: [{ scope: "team", calls: 1 }] }, /limits\[0\]: `calls` and `per` go together/],
    [{ limits: [{ scope: "team", calls: 1, per: "soon" }] }, /limits\[0\].per: must be a duration/],
    [{ credentials: [{ name: "a", kind: "oauth2" }] }, /credentials\[0\].oauth2: missing/],
    [{ settings: [{ name: "a" }, { name: "a" }] }, /settings\[1\]: `a` is declared twice/],
    [packaged({ "a-b": { run }, a_b: { run } }), /`aB` is declared twice/],
    [packaged({ a: run }), /plugins.plugins.a: expected `{ spec, run/],
    [packaged({ a: { run, args: [] } }), /plugins.plugins.a.args: unknown key/],
  ]) {
    assert.throws(() => createService({ adapterType: "crm", ...mistake }), message);
  }
});

test("the kind follows from what is defined", async () => {
  for (const [module, kind] of [
    [packaged({ a: { run } }), "plugin"],
    [{ ...packaged({ a: { run } }), adapterType: "crm", methods: { describe: run } }, "adapter"],
    [{ name: "mine", slot: "limiter" }, "core"],
  ]) {
    const { result } = JSON.parse(await createService(module).answer('{"method": "manifest"}'));
    assert.equal(result.kind, kind);
  }
});
