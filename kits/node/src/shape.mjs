// Checks a value against a shape. The shapes and the messages are the same as the host's.

import { excerpt } from "./errors.mjs";

/**
 * `closed`, which only this kit uses, is an object that may hold no other keys.
 * @typedef {{ is: "any" | "null" | "bool" | "text" | "amount" }
 *   | { is: "word", of: string[] }
 *   | { is: "whole", of: [number, number] }
 *   | { is: "list" | "map" | "nullable", of: Shape }
 *   | { is: "object" | "closed", of: Key[] }
 *   | { is: "listOr", of: [Shape, Shape] }
 *   | { is: "flagOr", of: [string, Shape] }
 *   | { is: "keyOr", of: [string, Shape, Shape] }
 *   | { is: "tagged", of: [string, [string, Shape][]] }} Shape
 * @typedef {{ name: string, required: boolean, shape: Shape }} Key
 * @typedef {{ path: string, problem: string }} Fault
 */

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export const isObject = (value) => typeOf(value) === "an object";

/**
 * Returns the first fault in a value. The path of a fault in the value itself is `root`.
 * @param {Shape} shape
 * @param {unknown} value
 * @param {string} root
 * @returns {Fault | undefined}
 */
export function check(shape, value, root) {
  const fault = walk(shape, value);
  return fault && { ...fault, path: fault.path.replace(/^\./, "") || root };
}

/**
 * @param {Shape} shape
 * @param {any} value
 * @returns {Fault | undefined}
 */
function walk(shape, value) {
  if (shape.is === "any") return undefined;
  if (shape.is === "nullable") return value === null ? undefined : walk(shape.of, value);
  if (shape.is === "listOr") return walk(shape.of[Array.isArray(value) ? 0 : 1], value);
  if (typeOf(value) !== TYPE_NAMES[shape.is]) {
    return { path: "", problem: `expected ${expected(shape)}, got ${typeOf(value)}` };
  }
  /** @param {boolean} fits */
  const expect = (fits) =>
    fits ? undefined : { path: "", problem: `expected ${expected(shape)}` };
  switch (shape.is) {
    case "word":
      return expect(shape.of.includes(value));
    case "amount":
      return expect(Number.isFinite(Number(value)) && value >= 0);
    case "whole":
      return expect(Number.isInteger(value) && value >= shape.of[0] && value <= shape.of[1]);
    case "list":
    case "map":
      return walkItems(shape.of, value);
    case "object":
      return walkKeys(shape.of, value);
    case "closed":
      return findUnknownKey(shape.of, value) ?? walkKeys(shape.of, value);
    case "flagOr":
      return value[shape.of[0]] === true ? undefined : walk(shape.of[1], value);
    case "keyOr":
      return walk(shape.of[(value[shape.of[0]] ?? null) === null ? 2 : 1], value);
    case "tagged":
      return walkVariant(...shape.of, value);
  }
}

/** @type {(shape: Shape, items: object) => Fault | undefined} */
function walkItems(shape, items) {
  for (const [at, item] of Array.isArray(items) ? items.entries() : Object.entries(items)) {
    const fault = walk(shape, item);
    if (fault) return prefixPath(typeof at === "number" ? `[${at}]` : `.${excerpt(at)}`, fault);
  }
}

/**
 * As in the host, a wrong value is reported before a missing one.
 * @type {(keys: Key[], object: Record<string, unknown>) => Fault | undefined}
 */
function walkKeys(keys, object) {
  for (const [name, value] of Object.entries(object)) {
    const key = keys.find((key) => key.name === name);
    if (!key || value === undefined || (value === null && !key.required)) continue;
    const fault = walk(key.shape, value);
    if (fault) return prefixPath(`.${name}`, fault);
  }
  const key = keys.find((key) => key.required && object[key.name] === undefined);
  return key && { path: `.${key.name}`, problem: `missing; expected ${expected(key.shape)}` };
}

/** @type {(tag: string, variants: [string, Shape][], object: any) => Fault | undefined} */
function walkVariant(tag, variants, object) {
  const picked = variants.find(([word]) => word === object[tag]);
  if (picked) return walk(picked[1], object);
  const missing = object[tag] === undefined ? "missing; " : "";
  const words = oneOf(variants.map(([word]) => word));
  return { path: `.${tag}`, problem: `${missing}expected ${words}` };
}

/** @type {(keys: Key[], object: object) => Fault | undefined} */
function findUnknownKey(keys, object) {
  const known = keys.map((key) => key.name);
  const unknownKey = Object.keys(object).find((name) => !known.includes(name));
  if (unknownKey === undefined) return undefined;
  const near = known.find((name) => distance(name.toLowerCase(), unknownKey.toLowerCase()) <= 2);
  const advice = near ? `did you mean \`${near}\`?` : `the keys here are ${known.join(", ")}`;
  return { path: `.${excerpt(unknownKey)}`, problem: `unknown key; ${advice}` };
}

/**
 * The Levenshtein distance.
 * @type {(a: string, b: string) => number}
 */
function distance(a, b) {
  let row = [...Array(b.length + 1).keys()];
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + Number(a[i] !== b[j])));
    }
    row = next;
  }
  return row[b.length];
}

/** @type {(step: string, fault: Fault) => Fault} */
const prefixPath = (step, { path, problem }) => ({ path: step + path, problem });

/** @param {string[]} words */
const oneOf = (words) => `one of ${words.map((word) => `"${word}"`).join(", ")}`;

const TYPE_NAMES = {
  null: "null",
  bool: "a boolean",
  text: "a string",
  word: "a string",
  amount: "a number",
  whole: "a number",
  list: "an array",
  map: "an object",
  object: "an object",
  closed: "an object",
  flagOr: "an object",
  keyOr: "an object",
  tagged: "an object",
};

/** @param {unknown} value */
export function typeOf(value) {
  if (value === null || value === undefined) return String(value);
  if (typeof value === "bigint" || value instanceof Number) return "a number";
  if (typeof value === "object") return Array.isArray(value) ? "an array" : "an object";
  return `a ${typeof value}`;
}

/**
 * Returns the text that follows "expected" in a message.
 * @param {Shape} shape
 * @returns {string}
 */
function expected(shape) {
  switch (shape.is) {
    case "any":
      return "a value";
    case "bool":
      return "true or false";
    case "word":
      return oneOf(shape.of);
    case "amount":
      return "a number, zero or more";
    case "whole":
      return `a whole number from ${shape.of[0]} to ${shape.of[1]}`;
    case "nullable":
      return `${expected(shape.of)} or null`;
    case "listOr":
      return `${expected(shape.of[1])} or ${expected(shape.of[0])}`;
    default:
      return TYPE_NAMES[shape.is];
  }
}
