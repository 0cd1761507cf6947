/// <reference types="node" />

import assert from "node:assert/strict";
import { test } from "node:test";
import { testModule } from "@lf/kit/testing";
import module from "./module.ts";

test("a note is stored, and listed from the root", async () => {
  const notes = await testModule(module);
  const fields = { Title: "Hello" };

  const { externalId } = await notes.call("createRecord", { recordType: "Note", fields });

  assert.deepEqual(notes.kv.get(`note/${externalId}`), fields);
  const [{ position }] = await notes.call("getRelated", { fieldId: "Note" });
  assert.equal(await notes.call("getFieldValue", { position, fieldId: "Title" }), "Hello");
});

test("an update keeps the fields that it does not name", async () => {
  const notes = await testModule(module, { kv: { "note/1": { Title: "Hello" } } });
  const update = { recordType: "Note", externalId: "1", fields: { Body: "World" } };

  const { data } = await notes.call("updateRecord", update);

  assert.deepEqual(data, { Title: "Hello", Body: "World" });
});

test("an unknown field is refused, and nothing is stored", async () => {
  const notes = await testModule(module);

  const call = notes.call("createRecord", { recordType: "Note", fields: { Colour: "red" } });

  await assert.rejects(call, { code: "bad_request", message: /fields.Colour/ });
  assert.equal(notes.kv.size, 0);
});
