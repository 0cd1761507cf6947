// Keeps secrets out of `console.log` and `util.inspect`.

import { inspect } from "node:util";

/** The keys of each method's params that hold secrets. A slot's `open` has `settings`. */
const SECRET_PARAMS = new Map([
  ["checkInbound", ["secret", "request"]],
  ["poll", ["connection"]],
  ["invokeAction", ["connection"]],
]);

/**
 * Makes `value` print `[secret]` for these keys, or for all of its keys. It is otherwise unchanged.
 * @param {unknown} value
 * @param {string[]} [keys]
 */
function mask(value, keys) {
  if (typeof value !== "object" || value === null) return;
  const shown = () =>
    Object.fromEntries(
      Object.entries(value).map(([key, field]) => [
        key,
        !keys || keys.includes(key) ? "[secret]" : field,
      ]),
    );
  Object.defineProperty(value, inspect.custom, { value: shown, configurable: true });
}

/**
 * Masks the parts of a request that a handler is given and that hold secrets.
 * @param {{method: string, params?: any, settings?: unknown, credential?: {fields: unknown} | null}} request
 */
export function maskSecrets({ method, params, settings, credential }) {
  mask(settings);
  mask(credential?.fields);
  const keys = SECRET_PARAMS.get(method) ?? (method.endsWith(".open") ? ["settings"] : undefined);
  if (!keys) return;
  mask(params, keys);
  for (const key of keys) mask(params?.[key]);
}
