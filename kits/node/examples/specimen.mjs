// Uses every part of the kit. Each kit has this same module, so one table of cases runs on all.

/** @import { CredentialSpec, Methods } from "@lf/kit" */

import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { defineModule, ModuleError } from "@lf/kit";

const { SPECIMEN_LIMITS, SPECIMEN_BROKEN, SPECIMEN_CREDENTIALS } = process.env;

/** @type {CredentialSpec[]} */
const credentials = [
  { name: "key", kind: "static", fields: [{ name: "api_key" }] },
  {
    name: "account",
    kind: "oauth2",
    fields: [{ name: "workspace", secret: false }],
    oauth2: {
      authorizeUrl: "https://provider.example/authorize",
      tokenUrl: "https://provider.example/token",
    },
  },
];

/** @type {Methods["refreshCredential"]} */
const refreshCredential = (_, ctx) => {
  const token = ctx.credential?.fields.refresh_token;
  if (token === undefined) throw new ModuleError("credential_refused", "no refresh token");
  return { fields: { access_token: `renewed with ${token}` } };
};

export default defineModule({
  adapterType: "specimen",
  settings: [{ name: "base", secret: false, optional: true }],
  ...(SPECIMEN_LIMITS !== undefined && { hostLimits: true, limits: JSON.parse(SPECIMEN_LIMITS) }),
  ...(SPECIMEN_BROKEN !== undefined && { poll: { intervalSeconds: 60 } }),
  ...(SPECIMEN_CREDENTIALS !== undefined && { credentials }),

  plugins: {
    package: "@lf/specimen",
    plugins: {
      "say-hello": {
        spec: {
          description: "Greets someone by name.",
          argTypes: { name: "text" },
          requiredArgs: ["name"],
        },
        run: ({ name }) => `Hello, ${name}!`,
      },
    },
  },

  methods: {
    ...(SPECIMEN_CREDENTIALS !== undefined && { refreshCredential }),
    describe: () => null,
    echo: (params) => params,
    log: ({ text }, ctx) => ctx.log(text),

    context(_, { settings, credential = null, team = null, cacheScopeId = null }) {
      return { settings, credential, team, cacheScopeId };
    },

    fail({ code, message }) {
      throw new ModuleError(code, message);
    },

    crash() {
      throw new Error("boom");
    },

    async hold({ started, until }) {
      await writeFile(started, "");
      while (!existsSync(until)) await sleep(5);
      return "released";
    },

    async kv({ op, key, value, expected, prefix }, { kv }) {
      switch (op) {
        case "get": {
          const stored = await kv.get(key);
          return { found: stored !== undefined, value: stored };
        }
        case "set":
          await kv.set(key, value);
          return {};
        case "delete":
          return { deleted: await kv.delete(key) };
        case "list":
          return { entries: await kv.list(prefix) };
        case "compareAndSet":
          return { wrote: await kv.compareAndSet(key, expected, value) };
        default:
          throw ModuleError.badRequest("op", "expected get, set, delete, list or compareAndSet");
      }
    },

    async increment({ key, times }, { kv }) {
      let last;
      for (let done = 0; done < times; done++) {
        last = await kv.update(key, (n) => (typeof n === "bigint" ? n + 1n : (n ?? 0) + 1));
      }
      return last;
    },

    async permit({ throttleMs }, ctx) {
      const permit = await ctx.permit();
      await (typeof throttleMs === "number" ? permit.throttled(throttleMs) : permit.release());
    },

    extras({ updates = [], charges = [], quietMs = [], end }, ctx) {
      for (const fields of updates) ctx.updateCredential(fields);
      for (const { microdollars, label } of charges) ctx.charge(microdollars, label);
      for (const ms of quietMs) ctx.retryAfter(ms);
      if (end === "fail") throw new ModuleError("over_quota", "try tomorrow");
      if (end === "crash") throw new Error("boom");
      if (end !== "notJson") return ctx.credential;
      const circle = {};
      return Object.assign(circle, { circle });
    },

    async fetch({ url }, ctx) {
      const response = await ctx.fetch(url);
      return { status: response.status, text: await response.text() };
    },
  },
});
