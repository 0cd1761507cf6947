// Uses every part of the kit. Each kit has this same module, so one table of cases runs on all.

/** @import { Arrival, CredentialSpec, Declarations, Handler, Methods } from "@lf/kit" */

import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import {
  accepted,
  defineModule,
  inboundRequest,
  ModuleError,
  refused,
  reply,
  replyHtml,
} from "@lf/kit";

const { SPECIMEN_LIMITS, SPECIMEN_BROKEN, SPECIMEN_CREDENTIALS, SPECIMEN_INBOUND } = process.env;

const { SPECIMEN_MODELS, SPECIMEN_DECLARES, SPECIMEN_HANDLES, MODULE_STATE_DIR } = process.env;

/** The one type, `Shelf`, has one record, which holds one file. */
const shelf = `${MODULE_STATE_DIR}/shelf`;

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

/** @type {(edge: string, key?: string) => Arrival} */
const arrival = (edge, key) => ({ edge, key, identity: "book-1", landing: { fields: {} } });

/**
 * `SPECIMEN_HANDLES` names those that the module has.
 * @type {Methods}
 */
const byEdge = {
  poll: ({ edge, scope, cursor, checkpoint }) =>
    edge ? { arrivals: [arrival(edge, scope)], cursor } : { events: [], checkpoint },
  awaitKeys: ({ edge, heads }) =>
    heads.map(({ recordId }) => (recordId === "shelf" ? { key: `${edge}:shelf` } : { gone: true })),
  ensureEventSubscription: ({ edge, events, current }) => ({
    externalId: [...(edge ? [edge] : []), ...events, ...(current ? current.events : [])].join("+"),
    secret: "s3cret",
    expiresAt: "2100-01-01T00:00:00Z",
  }),
  refreshEventSubscription: () => ({ expiresAt: "2101-01-01T00:00:00Z" }),
};

/**
 * The query's `answer` picks the verdict. A real module would check a signature.
 * @type {Methods["checkInbound"]}
 */
const checkInbound = (params) => {
  const request = inboundRequest(params);
  const events = [{ payload: request.json() ?? null }];
  switch (request.query().answer) {
    case "read":
      return reply(200, {
        method: request.method,
        path: request.path,
        header: request.header("X-Delivery") ?? null,
        bytes: [...request.bytes()],
        text: request.text(),
        json: request.json() ?? null,
        form: request.form(),
        query: request.query(),
      });
    case "text":
      return reply(200, request.text());
    case "html":
      return replyHtml(200, request.text());
    case "arrivals":
      return accepted([], { arrivals: [arrival("Books")], reply: { status: 201, text: "ok" } });
    case "nothing":
      return reply(204);
    case "forbidden":
      return refused(403);
    case "events":
      return accepted(events);
    case "everything": {
      const deliveryId = request.header("x-delivery");
      return accepted(events, { wakeKeys: ["thread:1"], checkpoint: 0, deliveryId });
    }
    default:
      return refused();
  }
};

/** @type {Handler} */
const push = async ({ events = [], keys = [] }, ctx) => ({
  emitted: await ctx.emit(events),
  woken: await ctx.wake(keys),
});

/** @type {Declarations} */
const declared = JSON.parse(SPECIMEN_DECLARES ?? "{}");

export default defineModule({
  adapterType: "specimen",
  settings: [{ name: "base", secret: false, optional: true }],
  ...(SPECIMEN_LIMITS !== undefined && { hostLimits: true, limits: JSON.parse(SPECIMEN_LIMITS) }),
  ...(SPECIMEN_MODELS !== undefined && { hostModels: true }),
  ...(SPECIMEN_BROKEN !== undefined && { poll: { intervalSeconds: 60 } }),
  ...(SPECIMEN_CREDENTIALS !== undefined && { credentials }),
  ...(SPECIMEN_INBOUND !== undefined && { inbound: { providerKey: "specimen", scheme: "module" } }),
  ...declared,

  plugins: {
    package: "@lf/specimen",
    plugins: {
      "say-hello": {
        spec: {
          description: "Greets someone by name.",
          argTypes: { name: "text" },
          requiredArgs: ["name"],
          output: { kind: "value", type: "text" },
        },
        run: ({ name }) => `Hello, ${name}!`,
      },
    },
  },

  actions: {
    report(input, { connection, action }) {
      if (input.fail) throw new ModuleError(input.fail, "as asked", { data: { asked: true } });
      return { input, connection, context: action };
    },
  },

  methods: {
    ...(SPECIMEN_CREDENTIALS !== undefined && { refreshCredential }),
    ...(SPECIMEN_INBOUND !== undefined && { checkInbound }),
    ...Object.fromEntries(SPECIMEN_HANDLES?.split(",").map((name) => [name, byEdge[name]]) ?? []),
    push,
    emitAs: ({ events, using }, ctx) => ctx.emit(events, using),
    arrive: ({ arrivals, using }, ctx) => ctx.arrive(arrivals, using),
    invalidate: ({ plugin, args }, ctx) => ctx.invalidatePlugin(plugin, args),
    host: (_, { inboundUrl = null, hostRelease = null }) => ({ inboundUrl, hostRelease }),
    echo: (params) => params,
    log: ({ text }, ctx) => ctx.log(text),
    models: (params, ctx) => ctx.models(params),
    ocr: (params, ctx) => ctx.ocr({ ...params, bytes: Buffer.from(params.bytes, "base64") }),
    readFile: async (file, ctx) => [...(await ctx.readFile(file))],
    offer: ({ path, bytes }, ctx) => (path ? ctx.offerFile(path) : ctx.offerBytes(bytes)),
    resolveFileRef: (_, ctx) => ({ url: ctx.offerFile(shelf) }),

    describe({ typeId }) {
      if (typeId !== "Shelf") return null;
      return {
        typeId,
        displayName: typeId,
        fields: [{ fieldId: "File", displayName: "File", kind: "file", writable: true }],
        references: [],
      };
    },

    async createRecord({ fields }, ctx) {
      const size = await ctx.saveFile(fields.File, shelf);
      const source = { ownerAdapterType: "specimen", handle: "shelf" };
      const data = { File: { __brand: "FileRef", size, source } };
      return { adapterType: "specimen", externalId: "shelf", data };
    },

    async browse({ url, selector }, ctx) {
      const session = await ctx.browser.open({ userAgent: "specimen" });
      try {
        await session.page("goto", url);
        return await session.at([{ selector }], "textContent");
      } finally {
        await session.close();
      }
    },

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

    sum: ({ a, b }) => a + b,

    rewrite: ({ key }, { kv }) => kv.update(key, (held) => held),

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

    pushLater(params, ctx) {
      const later = async () => {
        while (!existsSync(params.until)) await sleep(5);
        await push(params, ctx);
      };
      if (ctx.hasHost) later().catch(ctx.log);
      return ctx.hasHost;
    },

    async fetch({ url }, ctx) {
      const response = await ctx.fetch(url);
      return { status: response.status, text: await response.text() };
    },
  },
});
