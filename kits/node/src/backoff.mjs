/**
 * The delay before a retry. It doubles up to `maxMs`, and is cut at random by up to half.
 * @type {(attempt: number, firstMs: number, maxMs: number) => number}
 */
export const backoff = (attempt, firstMs, maxMs) =>
  Math.min(firstMs * 2 ** attempt, maxMs) * (0.5 + Math.random() / 2);
