// A connector's actions: how `invokeAction` finds one.

/** @import { Handler } from "@lf/kit" */

import { excerpt, ModuleError } from "./errors.mjs";

/** What `ctx.action` is outside an action. */
export const NO_ACTION = Object.freeze({ step: "", attempt: 0, timeoutMs: 0, dryRun: false });

/**
 * The handler of `invokeAction`.
 * @param {Record<string, Handler>} actions
 * @returns {Handler}
 */
export function actionDispatcher(actions) {
  return ({ action, input, connection, context }, ctx) => {
    const handler = Object.hasOwn(actions, action) ? actions[action] : undefined;
    if (!handler) {
      const known = Object.keys(actions).join(", ");
      throw ModuleError.badRequest(
        "action",
        `no action "${excerpt(action)}"; this module has ${known}`,
      );
    }
    const own = { connection: connection ?? {}, action: { ...NO_ACTION, ...context } };
    return handler.call(actions, input ?? {}, { ...ctx, ...own });
  };
}
