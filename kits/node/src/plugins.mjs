// Lists plugins for the manifest, routes `invokePlugin` to them, and calls the plugins door.

/** @import { Handler, Plugin } from "@lf/kit" */
/** @import { Host } from "./host.mjs" */

import { Door } from "./door.mjs";
import { excerpt, ModuleError } from "./errors.mjs";
import { stringify } from "./json.mjs";

const door = new Door("plugins");

/**
 * The name that programs call a plugin by: `fetch-url` and `fetch_url` are both `fetchUrl`.
 * @param {string} name
 */
export const camelCase = (name) => name.replace(/[-_]+(.?)/gu, (_, first) => first.toUpperCase());

/** @param {Record<string, Plugin>} plugins */
export function listPlugins(plugins) {
  return Object.entries(plugins).map(([name, { spec }]) => {
    const named = [spec?.args, Object.keys(spec?.argTypes ?? {}), spec?.requiredArgs];
    const args = [...new Set(named.flatMap((names) => names ?? []))];
    return { name, spec: { ...spec, args, priced: spec?.priced ?? false } };
  });
}

/**
 * Returns the handler of `invokePlugin`.
 * @param {Record<string, Plugin>} plugins
 * @returns {Handler}
 */
export function pluginDispatcher(plugins) {
  /** @type {Map<string, Plugin>} */
  const byName = new Map();
  for (const [name, plugin] of Object.entries(plugins)) {
    byName.set(name, plugin).set(camelCase(name), plugin);
  }
  return async ({ name, config, extractedContext }, ctx) => {
    const plugin = byName.get(name);
    if (!plugin) {
      const known = Object.keys(plugins).join(", ");
      const problem = `no plugin "${excerpt(name)}"; this package has ${known}`;
      throw ModuleError.badRequest("name", problem);
    }
    const args = config ?? {};
    for (const arg of plugin.spec?.requiredArgs ?? []) {
      if (!Object.hasOwn(args, arg) || args[arg] === null) {
        throw ModuleError.badRequest(`config.${arg}`, "missing");
      }
    }
    const output = await plugin.run(args, { ...ctx, extractedContext: extractedContext ?? {} });
    return typeof output === "string" ? { text: output } : (output ?? {});
  };
}

/** @type {(host: Host, plugin: string, args?: object) => Promise<void>} */
export async function invalidatePlugin(host, plugin, args) {
  const url = door.url(host, "invalidate a plugin at");
  const body = stringify({ method: "plugins.invalidate", params: { plugin, args } });
  await door.post(url, host.env.LF_HOST_TOKEN, body);
}
