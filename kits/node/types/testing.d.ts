import type {
  Arrival,
  Cost,
  Credential,
  Event,
  Fields,
  FileRef,
  Json,
  ModelAnswer,
  ModelRequest,
  Module,
  OcrAnswer,
  OcrRequest,
  PageAnswer,
  Signatures,
} from "./index.js";

type Awaitable<T> = T | Promise<T>;

/** Validates a module, and gives it a fake host of its own. There is nothing to close. */
export function testModule(module: Module, options?: TestOptions): Promise<TestModule>;

export interface TestOptions {
  /** The install's settings, which the module must declare. */
  settings?: Fields;
  /** The credential that calls carry, which the module must declare. */
  credential?: Credential;
  /** What `ctx.kv` holds at first. */
  kv?: Fields;
  /** Stops the clock at this time. */
  now?: Date | string | number;
  /** Answers every request of `ctx.fetch`. Without it, `ctx.fetch` reaches only loopback. */
  provider?: Provider;
  /** Answers `ctx.models`. */
  models?(request: ModelRequest): Awaitable<Partial<ModelAnswer> & { text: string }>;
  /** Answers `ctx.ocr`. */
  ocr?(
    request: OcrRequest & { bytes: Uint8Array },
  ): Awaitable<Partial<OcrAnswer> & { text: string }>;
  /** Answers a browser session's `page` and `at`. */
  browser?(step: { op: string; args: Json[]; locator?: Fields[] }): Awaitable<PageAnswer>;
  team?: string;
  cacheScopeId?: string;
}

/** A fake provider. To the module, a throw is a failure of the network. */
export type Provider = (request: Request) => Awaitable<Response>;

export interface TestModule extends Activity {
  /**
   * Calls a method, with the params that `lf call` would add, and returns its result. Rejects with
   * a `ModuleError`, whose code is `invalid_result` if a host would refuse the result's shape.
   */
  call<Method extends string>(
    method: Method,
    params?: Method extends keyof Signatures ? Partial<Signatures[Method]["params"]> : Fields,
  ): Promise<Json>;
  /** Returns a file ref to pass in params, which `ctx.readFile` and `ctx.saveFile` can read. */
  file(content: string | Uint8Array, details?: { name?: string; contentType?: string }): FileRef;
  /** What the next call carries as its settings. */
  settings: Fields;
  /** What the next call carries as its credential. The module's updates are applied to it. */
  credential: Credential | undefined;
  readonly clock: Clock;
  /** Where `provider` is served on loopback, for a module that has an HTTP client of its own. */
  readonly providerUrl: string | undefined;
}

/** What the module has done in all its calls so far. Lists are in order. */
export interface Activity {
  /** The install's state. A test may change it. */
  readonly kv: Map<string, Json>;
  /** The events of `ctx.emit`, each with `using` if that was given. */
  readonly emitted: (Event & { using?: string })[];
  /** The arrivals of `ctx.arrive`, each with `using` if that was given. */
  readonly arrived: (Arrival & { using?: string })[];
  /** The keys of `ctx.wake`. */
  readonly woken: string[];
  /** The requests of `ctx.fetch`, and those that came to `providerUrl`. */
  readonly requests: SentRequest[];
  /** How many permits were taken. They count only if the module declares `hostLimits`. */
  permits: number;
  /** The pauses reported on permits, in milliseconds. The fake host does not wait them out. */
  readonly throttles: number[];
  readonly charges: Cost;
  /** The fields that each answer changed in the credential. */
  readonly credentialUpdates: Record<string, string>[];
  /** The pause that the latest answer asked for. */
  retryAfterMs: number | undefined;
  readonly invalidated: { plugin: string; args?: Fields }[];
  /** The lines of `ctx.log`. */
  readonly logs: string[];
}

export interface SentRequest {
  method: string;
  url: string;
  /** By lower-case name. */
  headers: Record<string, string>;
  body: string;
}

/** What `Date` shows within the module's calls. It runs until it is first set or advanced. */
export interface Clock {
  /** In milliseconds since 1970. */
  now(): number;
  set(time: Date | string | number): void;
  advance(ms: number): void;
}
