export { ModuleError } from "./errors.mjs";
export { accepted, inboundRequest, refused, reply, replyHtml } from "./inbound.mjs";
export { serve } from "./serve.mjs";
export { createService } from "./service.mjs";

/** @type {typeof import("@lf/kit").defineModule} */
export const defineModule = (module) => module;
