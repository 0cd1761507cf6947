import type { Declarations, PluginSpec } from "./declarations.js";
import type {
  Event,
  Fields,
  FileRef,
  InboundRequest,
  Json,
  Nothing,
  PluginOutput,
  Signatures,
  Verdict,
} from "./methods.js";
import type { Browser, ModelAnswer, ModelRequest, OcrAnswer, OcrRequest } from "./slots.js";

export type * from "./declarations.js";
export type * from "./methods.js";
export type * from "./slots.js";

type Awaitable<T> = T | Promise<T>;

/** Gives a module its types. It is checked when it is served. */
export function defineModule(module: Module): Module;

/** Serves a module as this process, until it is told to stop. Exits if it cannot start. */
export function serve(module: Module | Promise<Module>): Promise<void>;

/** Checks a module, to answer calls without serving them, as in its own tests. */
export function createService(module: Module): Service;

export interface Service {
  /** A request's body in, the answer's body out. It rejects only if `body` is no envelope. */
  answer(body: string | Uint8Array, team?: string): Promise<string>;
}

export interface Module extends Declarations {
  /** A handler for each method. The manifest's `methods` is derived from these. */
  methods?: Methods;
  /** `package` is the tag that the plugins are known by, such as `@acme/greet`. */
  plugins?: { package: string; plugins: Record<string, Plugin> };
  /**
   * A handler for each action of the connector manifest, which takes its input and gives its output.
   * A `ModuleError` gives the connector code, and its `data` the details.
   */
  actions?: Record<string, Handler<Fields>>;
}

export type Handler<Params = Json, Result = unknown> = (
  params: Params,
  ctx: Context,
) => Awaitable<Result>;

type ProtocolMethods = {
  [Name in keyof Signatures]?: Handler<Signatures[Name]["params"], Signatures[Name]["result"]>;
};

/** The protocol's methods, and any others, such as your own. */
export interface Methods extends ProtocolMethods {
  [name: string]: Handler | undefined;
}

export interface Plugin {
  spec?: PluginSpec;
  /** A string stands for `{ text }`. */
  run(args: Fields, ctx: Context): Awaitable<PluginOutput | string | Nothing>;
}

/** One attempt at an action. */
export interface ActionContext {
  /** What the caller calls this step. It is the same for every attempt. */
  readonly step: string;
  /** Counted from 1. */
  readonly attempt: number;
  /** For a keyed action, the key that every attempt shares. */
  readonly idempotencyKey?: string;
  /** How long the host waits for the answer. */
  readonly timeoutMs: number;
  /** Whether nothing may be changed. */
  readonly dryRun: boolean;
}

/** What a handler knows of its call, beside the params. */
export interface Context {
  /** The install's settings, by name. */
  readonly settings: Fields;
  /** Who the call acts as at the provider, with any updates so far. Never log it. */
  readonly credential: Credential | undefined;
  /** The team whose install is calling. It is the caller's word, not a credential. */
  readonly team: string | undefined;
  /** An opaque name to scope a cache by; none outside a run. */
  readonly cacheScopeId: string | undefined;
  /** In a plugin, the fields that the caller has extracted so far. Empty elsewhere. */
  readonly extractedContext: Fields;
  /** In an action, the connection's fields. Empty elsewhere. */
  readonly connection: Fields;
  /** In an action, what is known of the attempt. */
  readonly action: ActionContext;
  readonly kv: Kv;
  /** Whether there is a host. Without one, `emit` and `wake` fail with `host_unavailable`. */
  readonly hasHost: boolean;
  /**
   * Announces events, and gives the number of receipts: one for each listen that selects an event.
   * It works after the call has answered too. A batch that meets a 5xx or a broken connection is
   * sent again for up to 30 s, so an event without an `idempotencyKey` may be delivered twice.
   */
  emit(events: readonly Event[]): Promise<number>;
  /** Has the awaits on these keys resolved again, and gives the number queued. Commit first. */
  wake(keys: readonly string[]): Promise<number>;
  /** Writes one line to stderr, after the method's name. Takes what `console.log` takes. */
  log(...parts: unknown[]): void;
  /**
   * Has the host keep new values for fields of the call's credential, however the call ends. A
   * field without a value stays as it is. It throws, and changes nothing, if the call carries no
   * credential or a field is not declared.
   */
  updateCredential(fields: Record<string, string | null | undefined>): void;
  /** Adds to what the call has spent on a paid service, however it ends. */
  charge(microdollars: number, label: string): void;
  /** Asks the host for quiet after the answer, however the call ends. The longest request counts. */
  retryAfter(ms: number): void;
  /** Waits until the provider's limits allow one more request, or until `signal` aborts. */
  permit(signal?: AbortSignal): Promise<Permit>;
  /** `fetch` with a permit for each request. It reports a 429's `Retry-After`, and never retries. */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /** Asks the host's models, and adds the cost to the answer. Declare `hostModels` for it. */
  models(request: ModelRequest): Promise<ModelAnswer>;
  /** Has the host read an image or a scanned PDF, and adds the cost to the answer. */
  ocr(request: OcrRequest): Promise<OcrAnswer>;
  /** The host's browser. What it costs is added to the answer. */
  readonly browser: Browser;
  /** The bytes of a file that the call was given. Its `url` is good only while the call lasts. */
  readFile(file: FileRef): Promise<Uint8Array>;
  /** Writes such a file to `path` in flat memory, and gives its size. A failure may leave a part. */
  saveFile(file: FileRef, path: string): Promise<number>;
  /** A URL for `resolveFileRef`, at which the host can get these bytes: once, within a minute. */
  offerBytes(bytes: Uint8Array): string;
  /** The same for the file at `path`, which is opened now and sent in flat memory. */
  offerFile(path: string): string;
}

export interface Credential {
  /** Which of the manifest's `credentials` it is. */
  readonly name: string;
  readonly fields: Readonly<Record<string, string>>;
}

/** Small JSON that the host keeps for the install. `undefined` means unset, which `null` does not. */
export interface Kv {
  /** Whether there is a store. Without one, every operation fails with `kv_unavailable`. */
  readonly available: boolean;
  get<T = Json>(key: string): Promise<T | undefined>;
  set(key: string, value: unknown): Promise<void>;
  /** Says whether the key was there. */
  delete(key: string): Promise<boolean>;
  /** Every entry whose key starts with `prefix`, in key order. */
  list<T = Json>(prefix?: string): Promise<{ key: string; value: T }[]>;
  /** Writes only if the key still holds `expected`, and says whether it did. */
  compareAndSet(key: string, expected: unknown, value: unknown): Promise<boolean>;
  /** Changes a value atomically and gives what was written. `change` runs again on a lost race. */
  update<T = Json>(
    key: string,
    change: (current: NoInfer<T> | undefined) => Awaitable<NoInfer<T>>,
  ): Promise<T>;
}

/** Leave for one request to the provider. Hand it back in one of two ways. */
export interface Permit {
  release(): Promise<void>;
  /** Tells the host that the provider asked for quiet, then releases. */
  throttled(retryAfterMs: number): Promise<void>;
}

/** Reads the params of `checkInbound`. */
export function inboundRequest(params: { request: InboundRequest }): ProviderRequest;

/** A provider's request, as it reached the host. */
export interface ProviderRequest {
  readonly method: string;
  readonly path: string;
  /** A header's first value, whatever the case of `name`. */
  header(name: string): string | undefined;
  /** The exact body, which is what a signature covers. */
  bytes(): Uint8Array;
  /** The body as UTF-8, with U+FFFD for what is not. */
  text(): string;
  /** The body, or `undefined` if it is not JSON. */
  json(): Json;
  /** The first value of each field of a URL-encoded body. */
  form(): Record<string, string>;
  /** The first value of each parameter of the URL. */
  query(): Record<string, string>;
}

/** It is a real delivery. `checkpoint` comes back with the next; `deliveryId` marks repeats. */
export function accepted(
  events: Event[],
  more?: { wakeKeys?: string[]; checkpoint?: unknown; deliveryId?: string },
): Verdict;

/** It is not from the provider. The door answers `status`, a 4xx, or else 401. */
export function refused(status?: number): Verdict;

/** An answer of your own, as for a handshake. A string is plain text; other values are JSON. */
export function reply(status: number, body?: unknown): Verdict;

export interface ModuleErrorOptions {
  /** Whether the same call may succeed if it is made again. False by default. */
  retryable?: boolean;
  /** Details for programs to read. */
  data?: unknown;
  cause?: unknown;
}

/** A failure with a code. Any other throw is a retryable `adapter_error` or `module_error`. */
export class ModuleError extends Error {
  constructor(code: string, message: string, options?: ModuleErrorOptions);
  /** `bad_request`, which reads `<method>: <path>: <problem>`. */
  static badRequest(path: string, problem: string): ModuleError;
  code: string;
  retryable: boolean;
  data: unknown;
}
