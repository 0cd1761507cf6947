import assert from "node:assert/strict";
import { test } from "node:test";
import { parse, stringify } from "../src/json.mjs";

test("a number that a float would round keeps every digit", () => {
  for (const number of [
    "9007199254740993",
    `-${"9".repeat(400)}`,
    "0.10000000000000000001",
    "1e999",
    "1e-999",
  ]) {
    for (const text of [number, `{"a":[${number}]}`]) assert.equal(stringify(parse(text)), text);
  }
});

test("a number that a float holds is a plain number", () => {
  const text =
    "[9007199254740991, 0.30000000000000004, 1.5000000000000000000, 1e300, 0.0000000000000000]";
  assert.deepEqual(parse(text), JSON.parse(text));
});

test("digits within a string stay text", () => {
  const value = { '"12345678901234567890': '\\" 12345678901234567890 \\', big: 2n ** 64n };
  assert.deepEqual(parse(stringify(value)), value);
});

test("a string with millions of escapes is read", () => {
  const value = ['"'.repeat(3_000_000), 2n ** 64n];
  assert.deepEqual(parse(stringify(value)), value);
});
