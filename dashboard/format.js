// Formats numbers and times for display.

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value */
export const rate = (value) => `${THREE_DIGITS.format(value)}/s`;

/** @param {number} bytes */
export const size = (bytes) => `${THREE_DIGITS.format(bytes / 2 ** 20)} MiB`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${THREE_DIGITS.format(seconds * 1000)} ms`;
  if (seconds < 120) return `${THREE_DIGITS.format(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${count(Math.floor(seconds / 3600))} h`;
}

/** @param {string} instant */
export const clock = (instant) => new Date(instant).toLocaleTimeString("en-GB");

/** @param {unknown} value */
export const indented = (value) => JSON.stringify(value, null, 2);
