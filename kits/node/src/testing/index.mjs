// `@lf/kit/testing`: calls a module through the kit's own dispatch, under a fake host.

/** @import { Fields, Json } from "@lf/kit" */
/** @import { Activity, TestModule } from "@lf/kit/testing" */

import { ModuleError } from "../errors.mjs";
import { parse, stringify } from "../json.mjs";
import { compile } from "../module.mjs";
import { hostedService } from "../service.mjs";
import { FakeClock } from "./clock.mjs";
import { fakeDoors } from "./doors.mjs";
import { serveBytes, serveDoors } from "./loopback.mjs";
import { checkResult } from "./outputs.mjs";
import { fakeProvider } from "./provider.mjs";
import { checkDeclared, fillParams } from "./request.mjs";

/** @type {typeof import("@lf/kit/testing").testModule} */
export async function testModule(module, options = {}) {
  const compiled = compile(module);
  const { manifest } = compiled;
  const activity = noActivity(options.kv ?? {});
  const clock = new FakeClock();
  if (options.now !== undefined) clock.set(options.now);

  const provider = await fakeProvider(options.provider, activity.requests);
  const { origin, base } = await serveDoors(fakeDoors(activity, manifest, options));
  const service = hostedService(compiled, {
    env: { LF_HOST_URL: origin, LF_KV_URL: `${base}/kv`, LF_BROWSER_URL: `${base}/browser` },
    fetch: provider.fetch,
    log: (line) => activity.logs.push(line),
  });

  /** @type {(method: string, params: Fields) => string} */
  const request = (method, params) =>
    stringify({
      protocolVersion: "2",
      method,
      cacheScopeId: options.cacheScopeId,
      params: fillParams(manifest, method, params),
      settings: tested.settings,
      credential: tested.credential,
      hostLimits: manifest.hostLimits ? { url: `${base}/limits`, ticket: "test" } : undefined,
      inbound: manifest.inbound && { url: `${base}/inbound` },
    });

  /** @type {TestModule} */
  const tested = Object.assign(activity, {
    settings: { ...options.settings },
    credential: options.credential,
    clock,
    providerUrl: provider.url,

    /** @type {(method: string, params?: Fields) => Promise<Json>} */
    async call(method, params = {}) {
      checkDeclared(manifest, tested);
      const body = await clock.run(() => service.answer(request(method, params), options.team));
      return takeAnswer(tested, method, parse(body));
    },

    /** @type {TestModule["file"]} */
    file(content, details) {
      const bytes = Buffer.from(content);
      return { __brand: "FileRef", size: bytes.length, ...details, url: serveBytes(origin, bytes) };
    },
  });
  return tested;
}

/** @type {(kv: Fields) => Activity} */
const noActivity = (kv) => ({
  kv: new Map(Object.entries(kv)),
  emitted: [],
  arrived: [],
  woken: [],
  requests: [],
  permits: 0,
  throttles: [],
  charges: [],
  credentialUpdates: [],
  retryAfterMs: undefined,
  invalidated: [],
  logs: [],
});

/**
 * Does with an answer what a host does, and returns its result.
 * @type {(tested: TestModule, method: string, answer: Fields) => Json}
 */
function takeAnswer(tested, method, { ok, result, error, credentialUpdate, cost, retryAfter }) {
  tested.charges.push(...(cost ?? []));
  tested.retryAfterMs = retryAfter && Math.round(retryAfter * 1000);
  if (credentialUpdate) updateCredential(tested, credentialUpdate.fields);
  if (!ok) throw new ModuleError(error.code, error.message, error);
  const fault = checkResult(method, result);
  if (fault) throw new ModuleError("invalid_result", `${method}: ${fault.path}: ${fault.problem}`);
  if (method === "refreshCredential") updateCredential(tested, result.fields);
  return result;
}

/** @type {(tested: TestModule, fields: Record<string, string>) => void} */
function updateCredential(tested, fields) {
  tested.credentialUpdates.push(fields);
  const old = tested.credential;
  tested.credential = old && { name: old.name, fields: { ...old.fields, ...fields } };
}
