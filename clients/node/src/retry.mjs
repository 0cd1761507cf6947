// Pauses between attempts, and repeats the requests that are safe to repeat while the host is away.

import { setTimeout as sleep } from "node:timers/promises";
import { AbortError, LostError, RefusedError, UnreachableError } from "./errors.mjs";

const FIRST_PAUSE_MS = 50;
const MAX_PAUSE_MS = 5_000;

/**
 * A random pause that doubles with each failure, so that rivals do not return together.
 * @type {(failures: number, firstMs: number, maxMs: number) => number}
 */
export const pauseMs = (failures, firstMs, maxMs) =>
  (Math.min(firstMs * 2 ** failures, maxMs) * (1 + Math.random())) / 2;

/** @param {unknown} error */
function isTransient(error) {
  if (error instanceof RefusedError)
    return error.status >= 500 || [408, 429].includes(error.status);
  return error instanceof UnreachableError || error instanceof LostError;
}

/**
 * Repeats `request` until the host answers it. `onOutage` gets the first failure only.
 * @template T
 * @param {() => Promise<T>} request It must do no harm if it takes effect twice.
 * @param {{ signal?: AbortSignal, onOutage?: (error: unknown) => void }} options
 * @returns {Promise<T>}
 */
export async function throughOutages(request, { signal, onOutage }) {
  for (let failures = 0; ; failures++) {
    try {
      return await request();
    } catch (error) {
      if (!isTransient(error)) throw error;
      if (failures === 0) onOutage?.(error);
    }
    await sleep(pauseMs(failures, FIRST_PAUSE_MS, MAX_PAUSE_MS), null, { signal }).catch(() => {});
    if (signal?.aborted) throw new AbortError(signal);
  }
}
