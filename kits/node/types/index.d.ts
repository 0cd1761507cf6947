import type { Declarations, PluginSpec } from "./declarations.js";
import type {
  Arrival,
  Event,
  Fields,
  FileRef,
  InboundReply,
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

/** Adds types to a module's definition. The definition is validated when it is served. */
export function defineModule(module: Module): Module;

/** Serves a module as this process, until it is told to stop. Exits if it cannot start. */
export function serve(module: Module | Promise<Module>): Promise<void>;

/** Validates a module, and returns a service that answers calls without a socket. */
export function createService(module: Module): Service;

export interface Service {
  /** Returns the answer's body. It rejects only if `body` is not a request envelope. */
  answer(body: string | Uint8Array, team?: string): Promise<string>;
}

export interface Module extends Declarations {
  /** A handler for each method. The manifest's `methods` is derived from these. */
  methods?: Methods;
  /** `package` is the tag that the plugins are known by, such as `@acme/greet`. */
  plugins?: { package: string; plugins: Record<string, Plugin> };
  /**
   * A handler for each action of the connector manifest, from its input to its output.
   * To fail, throw a `ModuleError` with the connector's error code, and any details in `data`.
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
  /** Whether the action must change nothing. */
  readonly dryRun: boolean;
}

/** The `ctx` argument of a handler: the call's data, and access to the host. */
export interface Context {
  /** The install's settings, by name. */
  readonly settings: Fields;
  /** The credential that the call uses at the provider, with any updates so far. Never log it. */
  readonly credential: Credential | undefined;
  /** The calling team, as the caller states it. It is not authenticated. */
  readonly team: string | undefined;
  /** An opaque name to scope a cache by; none outside a run. */
  readonly cacheScopeId: string | undefined;
  /** The URL at which the install's webhooks arrive, if the module declares `inbound`. */
  readonly inboundUrl: string | undefined;
  /** In a core module, the host's own version. */
  readonly hostRelease: string | undefined;
  /** In a plugin, the fields that the caller has extracted so far. Empty elsewhere. */
  readonly extractedContext: Fields;
  /** In an action, the connection's fields. Empty elsewhere. */
  readonly connection: Fields;
  /** In an action, the current attempt. */
  readonly action: ActionContext;
  readonly kv: Kv;
  /** Whether there is a host. Without one, a push fails with `host_unavailable`. */
  readonly hasHost: boolean;
  /**
   * Reports arrivals on listenable edges, and returns their number. Commit first. `using` names
   * the connection that they belong to, which a module with several connections must give.
   * They are sent again as events are, and the host drops the repeats.
   */
  arrive(arrivals: readonly Arrival[], using?: string): Promise<number>;
  /**
   * Sends events, and returns the number of receipts: one for each listen that selects an event.
   * It works after the call has answered too. A batch that meets a 5xx or a broken connection is
   * sent again for up to 30 s, so an event without an `idempotencyKey` may be delivered twice.
   * `using` names the connection that the events belong to.
   */
  emit(events: readonly Event[], using?: string): Promise<number>;
  /** Makes the host resolve the awaits on these keys, and returns how many. Commit first. */
  wake(keys: readonly string[]): Promise<number>;
  /** Makes a host that caches a plugin's answers forget them all, or only the one for `args`. */
  invalidatePlugin(plugin: string, args?: Fields): Promise<void>;
  /** Writes one line to stderr, after the method's name. Takes what `console.log` takes. */
  log(...parts: unknown[]): void;
  /**
   * Makes the host store new values for the call's credential, even if the call fails. A
   * field without a value stays as it is. It throws, and changes nothing, if the call carries no
   * credential or a field is not declared.
   */
  updateCredential(fields: Record<string, string | null | undefined>): void;
  /** Records what the call spent on a paid service, even if the call fails. */
  charge(microdollars: number, label: string): void;
  /** Asks the host to hold further calls, even if this one fails. The longest delay wins. */
  retryAfter(ms: number): void;
  /** Waits until the provider's limits allow one more request, or until `signal` aborts. */
  permit(signal?: AbortSignal): Promise<Permit>;
  /** `fetch` with a permit for each request. It reports a 429's `Retry-After`, and never retries. */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /** Calls the host's models, and adds the cost to the answer. Requires `hostModels`. */
  models(request: ModelRequest): Promise<ModelAnswer>;
  /** Reads an image or a scanned PDF with the host's OCR, and adds the cost to the answer. */
  ocr(request: OcrRequest): Promise<OcrAnswer>;
  /** The host's browser. What it costs is added to the answer. */
  readonly browser: Browser;
  /** Returns the bytes of a file ref. The ref's `url` is valid only during the call. */
  readFile(file: FileRef): Promise<Uint8Array>;
  /** Streams a file ref to `path`, and returns its size. A failure leaves `path` as it was. */
  saveFile(file: FileRef, path: string): Promise<number>;
  /** Returns a URL for `resolveFileRef` that serves these bytes once, within a minute. */
  offerBytes(bytes: Uint8Array): string;
  /** Like `offerBytes`, but opens the file at `path` now and streams it. */
  offerFile(path: string): string;
}

export interface Credential {
  /** Which of the manifest's `credentials` it is. */
  readonly name: string;
  readonly fields: Readonly<Record<string, string>>;
}

/** The install's state, which the host keeps. `undefined` means unset; `null` is a value. */
export interface Kv {
  /** Whether there is a store. Without one, every operation fails with `kv_unavailable`. */
  readonly available: boolean;
  get<T = Json>(key: string): Promise<T | undefined>;
  set(key: string, value: unknown): Promise<void>;
  /** Returns whether the key was set. */
  delete(key: string): Promise<boolean>;
  /** Every entry whose key starts with `prefix`, in key order. */
  list<T = Json>(prefix?: string): Promise<{ key: string; value: T }[]>;
  /** Writes only if the key still holds `expected`, and returns whether it did. */
  compareAndSet(key: string, expected: unknown, value: unknown): Promise<boolean>;
  /** Changes a value atomically and returns it. `change` runs again after a conflicting write. */
  update<T = Json>(
    key: string,
    change: (current: NoInfer<T> | undefined) => Awaitable<NoInfer<T>>,
  ): Promise<T>;
}

/** Permission for one request to the provider. End it with `release` or `throttled`. */
export interface Permit {
  release(): Promise<void>;
  /** Tells the host that the provider asked to wait this long, then releases. */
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
  /** The body as UTF-8, with U+FFFD in place of invalid bytes. */
  text(): string;
  /** The body, or `undefined` if it is not JSON. */
  json(): Json;
  /** The first value of each field of a URL-encoded body. */
  form(): Record<string, string>;
  /** The first value of each parameter of the URL. */
  query(): Record<string, string>;
}

/** Accepts a delivery. The next check receives `checkpoint`; `deliveryId` detects repeats. */
export function accepted(
  events: Event[],
  more?: {
    arrivals?: Arrival[];
    /** What to answer the provider, in place of the host's own answer. */
    reply?: InboundReply;
    wakeKeys?: string[];
    checkpoint?: unknown;
    deliveryId?: string;
  },
): Verdict;

/** Refuses a request. The provider gets `status`, which is a 4xx and defaults to 401. */
export function refused(status?: number): Verdict;

/** Sends a custom response, as for a handshake. A string is plain text; other values are JSON. */
export function reply(status: number, body?: unknown): Verdict;

/** Sends a page, as for a link that a person has followed. */
export function replyHtml(status: number, html: string): Verdict;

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
