// Checks a module's definition, and builds its manifest and handlers.

/** @import { Declarations, Handler, Module } from "@lf/kit" */

import { actionDispatcher } from "./actions.mjs";
import { StartError } from "./errors.mjs";
import { listPlugins, pluginDispatcher } from "./plugins.mjs";
import { checkManifest } from "./rules.mjs";
import { check, isObject, typeOf } from "./shape.mjs";
import { DEFINITION } from "./shapes.mjs";

/**
 * @typedef {Declarations & {
 *   protocolVersion: 2,
 *   methods: string[],
 *   plugins?: { package: string, plugins: { name: string }[] },
 * }} Manifest
 */

/** @param {Module} module */
export function compile(module) {
  throwIfAny(checkPlacement(module));
  const fault = check(DEFINITION, module, "the module");
  if (fault) throwIfAny([`${fault.path}: ${fault.problem}`]);

  const { methods, plugins, actions, ...declarations } = module;
  /** @type {Map<string, Handler>} */
  const handlers = new Map([["manifest", () => manifest]]);
  for (const [name, handler] of Object.entries(methods ?? {})) {
    if (handler) handlers.set(name, handler.bind(methods));
  }
  if (plugins) handlers.set("invokePlugin", pluginDispatcher(plugins.plugins));
  if (actions) handlers.set("invokeAction", actionDispatcher(actions));

  const { traversal, resources } = declarations.runtimeCapabilities ?? {};
  /** @type {Manifest} */
  const manifest = {
    protocolVersion: 2,
    ...declarations,
    protocolMinor: Math.max(module.protocolMinor ?? 0, neededMinor(module, handlers)) || undefined,
    kind: declarations.kind ?? impliedKind(module),
    methods: [...handlers.keys()],
    supportedTriggers: declarations.supportedTriggers ?? [],
    runtimeCapabilities: {
      traversal: { incoming: false, edgeProperties: false, ...traversal },
      resources: resources ?? false,
    },
    plugins: plugins && { package: plugins.package, plugins: listPlugins(plugins.plugins) },
  };
  throwIfAny(checkManifest(manifest));
  return { manifest, handlers };
}

/**
 * The first minor whose hosts do all that the module relies on. An older host then refuses the
 * module, where it would otherwise never poll, redact, match or renew.
 * @param {Module} module
 * @param {Map<string, Handler>} handlers
 */
function neededMinor({ inbound, poll }, handlers) {
  const trimsRequests = inbound?.captureHeaders || inbound?.redactFields?.length;
  if (trimsRequests || (handlers.has("poll") && !poll)) return 6;
  if (handlers.has("awaitKeys")) return 5;
  return handlers.has("refreshEventSubscription") ? 4 : 0;
}

/** @param {Module} module */
function impliedKind({ slot, plugins, methods, actions }) {
  if (slot) return "core";
  const hasAdapterMethods = Object.keys(methods ?? {}).some((name) => name !== "refreshCredential");
  return plugins && !hasAdapterMethods && !actions ? "plugin" : "adapter";
}

/**
 * Yields a problem for each handler or declaration that is in the wrong place.
 * @param {unknown} module
 */
function* checkPlacement(module) {
  if (!isObject(module)) return;
  for (const [key, value] of Object.entries(module)) {
    if (typeof value === "function") yield `${key}: is a function; move it into \`methods\``;
  }
  const methods = isObject(module.methods) ? module.methods : {};
  if (![Object.prototype, null].includes(Object.getPrototypeOf(methods))) {
    yield "methods: is an instance of a class; give a plain object of functions";
  }
  for (const [name, handler] of Object.entries(methods)) {
    if (name === "manifest" || name === "invokePlugin") {
      const source = name === "manifest" ? "the declarations" : "`plugins`";
      yield `methods.${name}: the kit answers it from ${source}; remove it`;
    } else if (handler !== undefined && typeof handler !== "function") {
      yield `methods.${name}: expected a function, got ${typeOf(handler)}; declarations go beside \`methods\``;
    }
  }
  if (module.actions && methods.invokeAction) {
    yield "methods.invokeAction: the kit answers it from `actions`; remove it";
  }
  for (const [name, handler] of Object.entries(isObject(module.actions) ? module.actions : {})) {
    if (typeof handler !== "function") {
      yield `actions.${name}: expected a function, got ${typeOf(handler)}`;
    }
  }
  const plugins = module.plugins?.plugins;
  for (const [name, plugin] of Object.entries(isObject(plugins) ? plugins : {})) {
    if (typeof plugin?.run !== "function") {
      yield `plugins.plugins.${name}: expected \`{ spec, run(args, ctx) { … } }\``;
    }
  }
}

/** @param {Iterable<string>} problems */
function throwIfAny(problems) {
  const all = [...problems];
  if (all.length) throw new StartError(`manifest: ${all.join("; also ")}`);
}
