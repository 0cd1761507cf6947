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

test("other numbers compute as floats, and are written as they were read", () => {
  const text = '{"long":12345678901234567.89,"all":[1.50,0.0,1E3,-0,1e400,1e-400,0.0000001,2.5]}';
  const value = parse(text);
  assert.equal(stringify(value), text);
  assert.equal(stringify([value.long]), "[12345678901234567.89]");
  assert.equal(value.long * 2, 24691357802469136);
  assert.deepEqual(value.all.slice(0, 4), [1.5, 0, 1000, -0]);
  value.all = value.all.fill(2, 0, 1).slice(0, 1);
  assert.equal(stringify(value.all), "[2]");
  assert.equal(stringify(undefined), undefined);
});

test("a member's text is found at the top level alone", () => {
  const value = '{"value": [0.10000000000000000001, "},"]}';
  const text = `{"a":{"value":1},"b":"value","value":${value},"c":2}`;
  assert.equal(memberText(text, "value"), value);
  assert.equal(memberText(text, "c"), "2");
  assert.equal(memberText(text, "d"), undefined);
});
