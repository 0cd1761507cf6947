import type { Abortable, Duration, Fields, Json } from "./records.js";

/** An event or an arrival, as one listen receives it. It has one of `event` and `arrival`. */
export interface Receipt<Payload = Json, Landed = Fields> extends Claimed {
  /** The same in every delivery of this receipt, so that a repeat can be recognised. */
  id: string;
  listen: string;
  module: string;
  /** The connection that the event came from, if the module takes one. */
  connection?: string;
  /** The record type that the module delivers the event as. */
  type?: string;
  receivedAt: string;
  /** How many times the receipt has been delivered, this time included. */
  attempts: number;
  event?: ModuleEvent<Payload>;
  arrival?: Arrival<Landed>;
  /** The fields of the listen's `where` that could not be read. */
  unknown?: string[];
}

export interface Claimed {
  /** The token to renew, ack or nack with. A posted receipt has none. */
  claim?: string;
  /** With tracing on, the W3C context of the span of this delivery, to continue its trace with. */
  traceparent?: string;
}

export interface ModuleEvent<Payload = Json> {
  payload: Payload;
  eventType?: string;
  externalId?: string;
  recordType?: string;
  tag?: string;
  changeType?: string;
  changedFields?: string[];
  actor?: Json;
  occurredAt?: string;
  idempotencyKey?: string;
}

export interface Arrival<F = Fields> {
  edge: string;
  key?: string;
  identity: string;
  version?: string;
  landing: { recordId?: string; recordType?: string; fields: F; unknown?: string[] };
  parents?: Json[];
  actor?: Json;
  occurredAt?: string;
}

/** The keys of a listen in `lf.yaml`, and `group`. */
export interface ListenDefinition {
  module: string;
  using?: string;
  events?: readonly string[];
  trigger?: string;
  edge?: string;
  recordType?: string;
  scope?: string;
  filter?: Json;
  where?: Fields;
  config?: Fields;
  every?: Duration;
  fire?: { url: string; secretEnv?: string } | { module: string; plugin: string };
  concurrency?: number;
  /** One of `listenGroups`, under whose name this listen's receipts are claimed. */
  group?: string;
}

export interface DefinedListen extends ListenDefinition {
  name: string;
  createdAt: string;
  /** Why the listen gets no events. */
  error?: string;
  webhook?: Json;
}

export interface Listens {
  /** Creates a listen, which lasts through restarts. Without `name`, the host makes one up. */
  create(definition: ListenDefinition & { name?: string }): Promise<DefinedListen>;
  /** `limit` is the size of each page. */
  list(query?: {
    module?: string;
    using?: string;
    limit?: number;
  }): AsyncGenerator<DefinedListen, void>;
}

/** `signal` is aborted if the lease is lost, since another consumer may then have the receipt. */
export type Handler<R = Receipt> = (receipt: R, context: { signal: AbortSignal }) => unknown;

export interface ConsumeOptions {
  /** Stops the loop, which returns once the running handlers are done and settled. */
  signal?: AbortSignal;
  /** How many handlers run at once. The default is 1. */
  concurrency?: number;
  /** How long a receipt stays reserved if this program dies or blocks. The default is 30 s. */
  leaseMs?: number;
  /** Gets a handler's errors, and the start of each outage. By default they go to stderr. */
  onError?: (error: unknown, receipt?: Receipt) => void;
}

/** One listen, or one group of listens. `renew`, `ack` and `nack` count the claims that held. */
export interface Listen<R = Receipt> {
  readonly name: string;
  /** Creates or replaces the listen. */
  put(definition: ListenDefinition): Promise<DefinedListen>;
  get(): Promise<DefinedListen>;
  /** Returns whether there was such a listen. */
  delete(): Promise<boolean>;
  /** The key that `verify` takes for this listen's posts. */
  signingKey(): Promise<string>;
  /** Hands each receipt to `handler`. It is acked if that returns, and nacked if that throws. */
  consume(handler: Handler<R>, options?: ConsumeOptions): Promise<void>;
  /** Takes up to `max` (100) receipts, oldest first, and waits up to `waitMs` for the first. */
  claim(options?: { max?: number; waitMs?: number; leaseMs?: number } & Abortable): Promise<R[]>;
  renew(receipts: readonly Claimed[], options?: { leaseMs?: number }): Promise<number>;
  ack(receipts: readonly Claimed[]): Promise<number>;
  nack(receipts: readonly Claimed[], error?: string): Promise<number>;
}

export type AwaitRequest = {
  module: string;
  using?: string;
  /** Ends the await itself. By default it never times out. */
  timeout?: Duration;
  /** Makes `create` safe to repeat: the same key gives the same await. */
  idempotencyKey?: string;
} & (
  | {
      recordId: string;
      edge: string;
      recordType?: string;
      headData?: Json;
      scope?: string;
      where?: Fields;
    }
  | { trigger: string; match: Fields }
);

export interface Await<Landing = Json> {
  id: string;
  status: "pending" | "landed" | "empty" | "timed_out" | "cancelled" | "failed";
  /** `{ recordId, recordType, fields }`, or a trigger's payload. */
  landing?: Landing;
  error?: string;
}

export interface Awaits {
  /** Begins an await, which lasts through restarts of the host and of this program. */
  create(request: AwaitRequest): Promise<Await>;
  /** Returns the await once it has ended, however long that takes and whenever the host is away. */
  wait<Landing = Json>(id: string, options?: Abortable): Promise<Await<Landing>>;
  /** Returns the await once it has ended, or after `waitMs` (0, up to a minute). */
  get(id: string, options?: { waitMs?: number } & Abortable): Promise<Await>;
  cancel(id: string): Promise<Await>;
  /** `limit` is the size of each page. */
  list(query?: {
    module?: string;
    using?: string;
    status?: Await["status"];
    limit?: number;
  }): AsyncGenerator<Await & { request: AwaitRequest; createdAt: string }, void>;
}

/** Node's `request.headers`, or a `Headers`. */
export type PostHeaders =
  Record<string, string | string[] | undefined> | { get(name: string): string | null };

/**
 * Checks a `fire` post and returns its receipt, or throws a `SignatureError`. `body` must be
 * exactly what was posted. Its timestamp must be within `toleranceMs` (5 minutes) of now.
 */
export function verify<R = Receipt>(
  key: string,
  headers: PostHeaders,
  body: string | Uint8Array,
  options?: { toleranceMs?: number },
): R;
