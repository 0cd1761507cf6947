import assert from "node:assert/strict";
import { test } from "node:test";
import { testModule } from "@lf/kit/testing";

/** A module under test whose method `run` is `handler`. */
const running = (handler, declarations, options) =>
  testModule({ adapterType: "crm", ...declarations, methods: { run: handler } }, options);

const credentials = [{ name: "login", kind: "static", fields: [{ name: "session" }] }];
const credential = { name: "login", fields: { session: "first" } };

test("each module has its own state, which behaves as the host's", async () => {
  const count = (_, ctx) => ctx.kv.update("count", (count = 0) => count + 1);
  const [seeded, empty] = [await running(count, {}, { kv: { count: 10 } }), await running(count)];
  await Promise.all([seeded, seeded, seeded, empty].map((module) => module.call("run")));
  assert.deepEqual([seeded.kv.get("count"), empty.kv.get("count")], [13, 1]);

  const module = await running(({ op, args }, ctx) => ctx.kv[op](...args));
  const kv = (op, ...args) => module.call("run", { op, args });
  await kv("set", "a/2", null);
  await kv("set", "a/1", { id: 2n ** 60n, b: 1 });
  await kv("set", "b", 1);
  assert.deepEqual(await kv("list", "a/"), [
    { key: "a/1", value: { id: 2n ** 60n, b: 1 } },
    { key: "a/2", value: null },
  ]);
  assert.equal(await kv("compareAndSet", "a/1", { b: 1, id: 2n ** 60n }, 0), true);
  assert.equal(await kv("compareAndSet", "unset", null, 0), false);
  assert.deepEqual([await kv("delete", "b"), await kv("delete", "b")], [true, false]);
  await assert.rejects(kv("set", "big", "x".repeat(256 << 10)), /at most 256 KiB/);
  await assert.rejects(kv("get", 7), /key: expected a string/);
});

test("pushes are kept, and malformed ones refused", async () => {
  const module = await running(({ op, args }, ctx) => ctx[op](...args));
  const push = (op, ...args) => module.call("run", { op, args });
  const arrival = { edge: "Deal", identity: "1", landing: { fields: {} } };
  await push("emit", [{ payload: 1 }], "acme");
  await push("arrive", [arrival]);
  await push("wake", ["a", "b"]);
  await push("invalidatePlugin", "slugify");
  await push("log", "seen", 2);
  await assert.rejects(push("emit", [{ tag: "a" }]), /events\[0\].payload: missing/);
  await assert.rejects(push("arrive", [{ edge: "Deal" }]), /arrivals\[0\].landing: missing/);
  await assert.rejects(
    push("arrive", [{ ...arrival, identity: 1 }]),
    /identity: expected a string/,
  );
  await assert.rejects(push("wake", [1]), /keys\[0\]: expected a string/);
  assert.deepEqual(module.emitted, [{ payload: 1, using: "acme" }]);
  assert.deepEqual(module.arrived, [arrival]);
  assert.deepEqual(module.woken, ["a", "b"]);
  assert.deepEqual(module.invalidated, [{ plugin: "slugify" }]);
  assert.deepEqual(module.logs, ["run: seen 2"]);
});

test("the definition, params and results are checked, and params filled in", async () => {
  await assert.rejects(testModule({ adapterType: "crm", limit: [] }), /did you mean `limits`/);
  let walk;
  const methods = {
    createRecord: () => ({ adapterType: "crm", externalId: 1 }),
    poll: () => ({ arrivals: [{ edge: "Deal", gone: true }] }),
    getRelated(params) {
      walk = params;
      return [];
    },
  };
  const module = await testModule({ adapterType: "crm", methods });
  await assert.rejects(module.call("describe"), { code: "method_not_implemented" });
  await assert.rejects(module.call("createRecord", { fields: {} }), { code: "bad_request" });
  await assert.rejects(module.call("createRecord", { recordType: "Deal", fields: {} }), {
    code: "invalid_result",
    message: "createRecord: externalId: expected a string, got a number",
  });
  await assert.rejects(module.call("poll", { edge: "Deal" }), /arrivals\[0\].key: missing/);
  await module.call("getRelated", { fieldId: "Deal" });
  const position = { adapterType: "crm", recordType: "meta", identity: { kind: "unstable" } };
  assert.deepEqual(walk, { fieldId: "Deal", direction: "outgoing", position });
});

test("what is added to an answer counts even if the call fails", async () => {
  const rotate = async (_, ctx) => {
    ctx.updateCredential({ session: `${ctx.credential.fields.session}+` });
    ctx.charge(1500, "lookup");
    ctx.retryAfter(1001);
    await ctx.wake("not a list");
  };
  const module = await running(rotate, { credentials }, { credential });
  for (const _ of [1, 2]) await assert.rejects(module.call("run"), { code: "adapter_error" });
  assert.deepEqual(module.credentialUpdates, [{ session: "first+" }, { session: "first++" }]);
  assert.equal(module.credential.fields.session, "first++");
  assert.equal(credential.fields.session, "first");
  assert.deepEqual(module.charges[1], { microdollars: 1500, label: "lookup" });
  assert.equal(module.retryAfterMs, 1001);
});

test("a refreshed credential is carried by later calls", async () => {
  const methods = { refreshCredential: () => ({ fields: { session: "second" } }) };
  const module = await testModule({ adapterType: "crm", credentials, methods }, { credential });
  await module.call("refreshCredential");
  assert.deepEqual(module.credential, { name: "login", fields: { session: "second" } });
});

test("only declared settings and credentials are sent", async () => {
  for (const options of [{ settings: { login: "a" } }, { credential }]) {
    await assert.rejects((await running(() => {}, {}, options)).call("run"), /send "login"/);
  }
});

test("ctx.fetch goes to the fake provider, with its permits and pauses", async () => {
  const provider = () => new Response("", { status: 429, headers: { "retry-after": "30" } });
  const post = async (_, ctx) =>
    (await ctx.fetch("https://crm.example/deals", { method: "POST", body: "{}" })).status;
  const limited = await running(post, { hostLimits: true }, { provider });
  const plain = await running(post, {}, { provider });
  assert.deepEqual([await limited.call("run"), await plain.call("run")], [429, 429]);
  assert.deepEqual([limited.permits, limited.throttles], [1, [30_000]]);
  assert.deepEqual([plain.permits, plain.retryAfterMs], [0, 30_000]);
  const [{ method, url, body }] = plain.requests;
  assert.deepEqual([method, url, body], ["POST", "https://crm.example/deals", "{}"]);
});

test("with no fake, ctx.fetch stays on loopback", async (t) => {
  t.mock.method(console, "error", () => {});
  const sent = t.mock.method(globalThis, "fetch", async () => new Response("local"));
  const module = await running(async ({ url }, ctx) => (await ctx.fetch(url)).text());
  await assert.rejects(module.call("run", { url: "https://crm.example" }), /option `provider`/);
  assert.equal(sent.mock.callCount(), 0);
  assert.equal(await module.call("run", { url: "http://127.0.0.1:1" }), "local");
});

test("a module's own HTTP client reaches the fake at providerUrl", async () => {
  const provider = async (request) => Response.json({ got: await request.text() }, { status: 201 });
  const put = async (_, { settings }) => {
    const init = { method: "PUT", headers: { "x-key": "k" }, body: "é" };
    const response = await fetch(`${settings.url}/deals?page=2`, init);
    return [response.status, await response.json()];
  };
  const module = await running(put, { settings: [{ name: "url" }] }, { provider });
  module.settings.url = module.providerUrl;
  assert.deepEqual(await module.call("run"), [201, { got: "é" }]);
  assert.equal(module.requests[0].url, `${module.providerUrl}/deals?page=2`);
  assert.equal(module.requests[0].headers["x-key"], "k");
});

test("a clock holds only within its module's calls", async () => {
  const read = async (_, ctx) => {
    await ctx.kv.get("a");
    return [Date.now(), new Date(), new Date(5) instanceof Date];
  };
  const [early, late] = [await running(read, {}, { now: 0 }), await running(read, {}, { now: 9 })];
  early.clock.advance(1000);
  const times = await Promise.all([early.call("run"), late.call("run")]);
  assert.deepEqual(times[0], [1000, "1970-01-01T00:00:01.000Z", true]);
  assert.equal(times[1][0], 9);
  assert.ok(Date.now() > Date.parse("2020-01-01"));
  assert.throws(() => early.clock.set("soon"), /no time/);
});

test("the slots answer from their fakes, and are otherwise empty", async () => {
  const cost = [{ microdollars: 3, label: "model" }];
  const fakes = {
    ocr: ({ bytes }) => ({ text: bytes.toString() }),
    models: ({ userMessage }) => ({ text: userMessage.toUpperCase(), cost }),
    browser: ({ op, args }) => ({ value: `${op} ${args}`, url: "about:blank" }),
  };
  async function chain({ deck }, ctx) {
    const read = await ctx.ocr({ bytes: await ctx.readFile(deck), contentType: "image/png" });
    const { text } = await ctx.models({ label: "a", system: "b", userMessage: read.text });
    const session = await ctx.browser.open();
    const { value } = await session.page("goto", text);
    await session.close();
    return ctx.offerBytes(Buffer.from(value));
  }
  const run = async (declarations, options) => {
    const module = await running(chain, declarations, options);
    return [await module.call("run", { deck: module.file("deck") }), module.charges];
  };
  const [url, charges] = await run({ hostModels: true }, fakes);
  assert.equal(await (await fetch(url)).text(), "goto DECK");
  assert.deepEqual(charges, cost);
  await assert.rejects(run({}, {}), { code: "ocr_slot_empty" });
  await assert.rejects(run({}, fakes), /declare `hostModels`/);
  await assert.rejects(run({ hostModels: true }, { ...fakes, browser: undefined }), {
    code: "browser_slot_empty",
  });
});
