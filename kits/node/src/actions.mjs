// Routes `invokeAction` to a connector's actions.

/** @import { Handler } from "@lf/kit" */

import { excerpt, ModuleError } from "./errors.mjs";

/** The value of `ctx.action` outside an action. */
export const NO_ACTION = Object.freeze({ step: "", attempt: 0, timeoutMs: 0, dryRun: false });

/**
 * Returns the handler of `invokeAction`.
 * @param {Record<string, Handler>} actions
 * @returns {Handler}
 */
export function actionDispatcher(actions) {
  return ({ action, input, connection, context }, ctx) => {
    const handler = Object.hasOwn(actions, action) ? actions[action] : undefined;
    if (!handler) {
      const known = Object.keys(actions).join(", ");
      const problem = `no action "${excerpt(action)}"; this module has ${known}`;
      throw ModuleError.badRequest("action", problem);
    }
    const actionContext = { connection: connection ?? {}, action: { ...NO_ACTION, ...context } };
    return handler.call(actions, input ?? {}, { ...ctx, ...actionContext });
  };
}
