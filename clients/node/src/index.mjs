export { Client } from "./client.mjs";
export * from "./errors.mjs";
export { verify } from "./verify.mjs";
