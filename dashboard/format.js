// Formats numbers, times and JSON for display.

import { parse } from "./api.js";

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value */
export const rate = (value) => `${THREE_DIGITS.format(value)}/s`;

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 2 ** 10) return `${bytes} B`;
  if (bytes < 2 ** 20) return `${THREE_DIGITS.format(bytes / 2 ** 10)} KiB`;
  return `${THREE_DIGITS.format(bytes / 2 ** 20)} MiB`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${THREE_DIGITS.format(seconds * 1000)} ms`;
  if (seconds < 120) return `${THREE_DIGITS.format(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${count(Math.floor(seconds / 3600))} h`;
}

/**
 * The time of day, with the date unless that is today's.
 * @param {string | number} instant
 */
export function clock(instant) {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString("en-GB", { dateStyle: "medium" })} `;
  return day + date.toLocaleTimeString("en-GB");
}

/** @param {number} microdollars */
export const dollars = (microdollars) => `$${THREE_DIGITS.format(microdollars / 1e6)}`;

/** @type {(value: number, one: string, many?: string) => string} */
export const counted = (value, one, many = `${one}s`) =>
  `${count(value)} ${value === 1 ? one : many}`;

/** @param {unknown} value */
export const indented = (value) => JSON.stringify(value, null, 2);

/**
 * Indents text that is JSON, and leaves any other as it is.
 * @param {string} text
 */
export function readable(text) {
  try {
    return indented(parse(text));
  } catch {
    return text;
  }
}
