// A module hook that resolves `@lf/kit` to this copy of the kit.

export const KIT = new URL("index.mjs", import.meta.url).href;

/**
 * @template Context, Resolved
 * @param {string} specifier
 * @param {Context} context
 * @param {(specifier: string, context: Context) => Resolved} next
 */
export function resolve(specifier, context, next) {
  return specifier === "@lf/kit" ? { url: KIT, shortCircuit: true } : next(specifier, context);
}
