import assert from "node:assert/strict";
import { test } from "node:test";
import { memberText, parse, stringify } from "../src/json.mjs";

test("only integers beyond 2^53 become BigInts, and they keep their digits", () => {
  for (const [text, value] of [
    ["9007199254740991", 9007199254740991],
    ["9007199254740993", 9007199254740993n],
    ["[-9007199254740993,1234567890123456.5]", [-9007199254740993n, 1234567890123456.5]],
    [
      String.raw`{"a\\":18446744073709551617,"b":"\":18446744073709551617"}`,
      { "a\\": 18446744073709551617n, b: '":18446744073709551617' },
    ],
  ]) {
    assert.deepEqual(parse(text), value);
    assert.equal(stringify(value), text);
  }
  assert.throws(() => parse("{ 18446744073709551617: 1}"), SyntaxError);
});

test("a member's text is found at the top level alone", () => {
  const value = '{"value": [0.10000000000000000001, "},"]}';
  const text = `{"a":{"value":1},"b":"value","value":${value},"c":2}`;
  assert.equal(memberText(text, "value"), value);
  assert.equal(memberText(text, "c"), "2");
  assert.equal(memberText(text, "d"), undefined);
});
