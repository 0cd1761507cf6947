// Reads and writes JSON so that no number changes its value on the way through.
//
// An integer beyond 2^53 is a BigInt. Any other number that a float would round is a `LongDecimal`.

import { randomUUID } from "node:crypto";

/** A number with fewer digits than this, and a shorter exponent, survives as a float. */
const MAY_BE_ROUNDED = /\d[\d.]{15}|\d[eE][+-]?\d{3}/;
/** Quotes are matched one by one, since a pattern for a whole string overflows on a long one. */
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/** Computes as the nearest float, and prints with every digit. */
class LongDecimal extends Number {
  /** @param {string} digits */
  constructor(digits) {
    super(digits);
    this.digits = digits;
  }

  toString() {
    return this.digits;
  }
}

/** @param {string} number */
const mantissa = (number) => number.replace(/e.*|\D/gi, "").match(/[1-9](\d*[1-9])?/)?.[0];

/** @param {string} token */
function exactly(token) {
  const float = Number(token);
  if (/^-?\d+$/.test(token)) return Number.isSafeInteger(float) ? float : BigInt(token);
  return mantissa(token) === mantissa(String(float)) ? float : new LongDecimal(token);
}

/**
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  if (!MAY_BE_ROUNDED.test(text)) return JSON.parse(text);
  // Such numbers pass through `JSON.parse` as strings with a prefix that no real string has.
  const prefix = randomUUID();
  let isInString = false;
  const quoted = text.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') isInString = !isInString;
    return !isInString && MAY_BE_ROUNDED.test(token) ? `"${prefix}${token}"` : token;
  });
  if (quoted.length === text.length) return JSON.parse(text);
  return JSON.parse(quoted, (_, value) =>
    typeof value === "string" && value.startsWith(prefix)
      ? exactly(value.slice(prefix.length))
      : value,
  );
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function stringify(value) {
  let prefix = "";
  const text = JSON.stringify(value, (_, item) => {
    if (typeof item !== "bigint" && !(item instanceof LongDecimal)) return item;
    prefix ||= randomUUID();
    return prefix + item.toString();
  });
  return prefix ? text.replace(new RegExp(`"${prefix}(.*?)"`, "g"), "$1") : text;
}
