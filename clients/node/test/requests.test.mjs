// What the shared cases cannot show, against servers that stand in for the host.

import assert from "node:assert/strict";
import { once } from "node:events";
import {
  chownSync,
  createReadStream,
  mkdirSync,
  mkdtempSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Client } from "../src/index.mjs";

async function serve(t, handler, address = { host: "127.0.0.1", port: 0 }) {
  const server = createServer(handler).listen(address);
  await once(server, "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return server;
}

const clientOf = (server, path = "") =>
  new Client({ url: `http://localhost:${server.address().port}${path}`, token: "token" });

const answerOk = (request, response) =>
  response.end(JSON.stringify({ ok: true, result: request.url }));

test("calls share a connection, below the URL's path, with timeouts in milliseconds", async (t) => {
  const server = await serve(t, answerOk);
  let connections = 0;
  server.on("connection", () => connections++);
  const crm = clientOf(server, "/lf/").module("..", { timeout: 1500 });

  for (const _ of "abc") assert.equal(await crm.call("x"), "/lf/v1/modules/%2E%2E?timeout=1500ms");
  assert.equal(connections, 1);
});

test("a failed call has the id that the host gave it", async (t) => {
  const server = await serve(t, (_, response) => {
    response.setHeader("lf-call-id", "call_1");
    response.end(JSON.stringify({ ok: false, error: { code: "nope", message: "no" } }));
  });

  await assert.rejects(clientOf(server).module("crm").call("x"), { callId: "call_1" });
});

test("a connection that closes just before a call is not written to", async (t) => {
  const server = await serve(t, answerOk);
  const crm = clientOf(server).module("crm");

  for (let round = 0; round < 20; round++) {
    await crm.call("x");
    server.closeAllConnections();
  }
});

test("an abort says whether the request was written", async (t) => {
  const stop = new AbortController();
  const server = await serve(t, () => stop.abort("enough"));
  const crm = clientOf(server).module("crm", { signal: stop.signal });

  await assert.rejects(crm.call("x"), {
    name: "AbortError",
    cause: "enough",
    outcomeUnknown: true,
  });
  await assert.rejects(crm.call("x"), { name: "AbortError", notSent: true });
});

test("an upload never completes with a source that is missing or too long", async (t) => {
  let completed = 0;
  const server = await serve(t, (request, response) =>
    text(request).then(
      (body) => response.end(JSON.stringify({ body, completed: ++completed })),
      () => {},
    ),
  );
  const { files } = clientOf(server);
  const missing = createReadStream(new URL("missing", import.meta.url));

  await assert.rejects(files.upload(missing, { name: "a" }), { code: "ENOENT" });
  await assert.rejects(
    files.upload(Readable.from(["ab", "c"]), { name: "a", size: 2 }),
    RangeError,
  );
  const stored = await files.upload(new Blob(["é"]), { name: "a" });
  assert.deepEqual(stored, { body: "é", completed: 1 });
});

test("an upload that is refused stops reading its source", async (t) => {
  const refuse = (_, response) => response.writeHead(413).end('{"error":"payload_too_large"}');
  const endless = new Readable({ read: () => endless.push(Buffer.alloc(1 << 16)) });

  const upload = clientOf(await serve(t, refuse)).files.upload(endless, { name: "a" });

  await assert.rejects(upload, { name: "RefusedError", status: 413 });
  assert.ok(endless.destroyed);
});

test("a handler learns that its lease is lost", async (t) => {
  const server = await serve(t, (_, response) =>
    response.end(JSON.stringify({ receipts: [{ id: "evt_1", claim: "c" }], settled: 0 })),
  );
  const [stop, errors] = [new AbortController(), []];
  const options = { leaseMs: 3, signal: stop.signal, onError: (error) => errors.push(error) };

  const listen = clientOf(server).listen("welcome");
  await listen.consume((_, { signal }) => once(signal, "abort").then(() => stop.abort()), options);

  assert.match(errors.join(), /lease was lost/);
});

test("a socket of another user does not get the token", {
  skip: process.getuid() !== 0,
}, async (t) => {
  const root = mkdtempSync(`${tmpdir()}/lf`);
  t.after(() => rmSync(root, { recursive: true }));
  const socket = `${root}/lf.sock`;
  mkdirSync(`${root}/.lf`);
  writeFileSync(`${root}/lf.yaml`, "");
  writeFileSync(`${root}/.lf/api-token`, "token");
  writeFileSync(`${root}/.lf/host.json`, JSON.stringify({ version: 1, socket }));
  await serve(t, answerOk, { path: socket });
  const lf = await Client.forProject(root);

  chownSync(socket, 65534, 65534);

  await assert.rejects(lf.module("crm").call("x"), { name: "NoHostError", notSent: true });
});
