/** Any JSON value, with a BigInt for an integer beyond 2^53, and a `Number` for a long decimal. */
// biome-ignore lint/suspicious/noExplicitAny: as with `JSON.parse`, its reader knows its shape.
export type Json = any;

// biome-ignore lint/suspicious/noConfusingVoidType: a handler need not return.
export type Nothing = null | void;

/** Values by name. */
export type Fields = Record<string, Json>;

/** Params that a caller may leave out, or send as `null`. */
type Optional<T> = { [Key in keyof T]?: T[Key] | null };

type Signature<Params, Result> = { params: Params; result: Result };
type NoParams = Record<string, never>;

/** What a poll or a subscription is for. One for events has no `edge`. */
type Selection = Optional<{ edge: string; filter: Json; scope: Json }>;

/** A record matches if it agrees on `all` the fields of `any` one group. */
export interface Constraints extends Fields {
  any?: { all: ({ field: string } & Fields)[] }[];
}

/** What each of the protocol's methods takes and returns. */
export interface Signatures {
  listEntryPoints: Signature<NoParams, EntryPoint[]>;
  /** `typeId` may be a type's id or its display name. */
  describe: Signature<{ typeId: string }, TypeDescriptor | null | undefined>;
  resolveEntity: Signature<
    { recordType: string; record: Fields } & Optional<{
      candidates: Json[];
      constraints: Constraints;
    }>,
    WrittenRecord[] | { candidates: WrittenRecord[] }
  >;
  getFieldValue: Signature<{ position: Position; fieldId: string }, unknown>;
  getRelated: Signature<Walk, Related[]>;
  createRecord: Signature<Write, WrittenRecord>;
  updateRecord: Signature<Write & { externalId: string }, WrittenRecord | { notFound: true }>;
  deleteRecord: Signature<RecordRef & Mutation, { events?: unknown[] }>;
  edgesFrom: Signature<
    { position: Position; cursor?: Json },
    { descriptor: TypeDescriptor; targetPositions?: unknown; nextCursor?: unknown } | null
  >;
  iterateRelatedPage: Signature<Walk & { cursor?: Json }, Page>;
  iterateRelated: Signatures["iterateRelatedPage"];
  readRecord: Signature<RecordRef & Optional<{ fieldIds: string[] }>, Fields | null | undefined>;
  linkRecords: Signature<Link, { created: boolean }>;
  unlinkRecords: Signature<Link, { removed: boolean }>;
  resolveFileRef: Signature<{ ref: FileRef }, { url: string; contentType?: string }>;
  listEventTypes: Signature<NoParams, EventType[]>;
  /** With an `edge`, `events` is empty. */
  ensureEventSubscription: Signature<
    { events: string[]; callbackUrl: string } & Selection &
      Optional<{ current: { events: string[]; externalId?: string | null } }>,
    { externalId?: string; secret?: string; expiresAt?: string } | null
  >;
  refreshEventSubscription: Signature<
    { externalId: string } & Selection,
    { expiresAt?: string } | Nothing
  >;
  removeEventSubscription: Signature<
    { callbackUrl: string } & Selection & Optional<{ externalId: string }>,
    Nothing
  >;
  preprocessInbound: Signature<{ raw: Json; checkpoint?: Json }, Events | Arrivals>;
  checkInbound: Signature<
    { request: InboundRequest } & Optional<{ secret: string; checkpoint: Json; replayed: boolean }>,
    Verdict
  >;
  /** With an `edge`, read `cursor` and answer `Polled`. Otherwise answer `Events`. */
  poll: Signature<
    Optional<{ config: Fields; checkpoint: Json; trigger: string; connection: Fields }> &
      Selection & { cursor?: Json },
    Events | Polled
  >;
  /** For each head in order, the `key` that the arrivals on its edge will have. */
  awaitKeys: Signature<{ edge: string; heads: Head[] }, ({ key: string } | { gone: true })[]>;
  resolveAwait: Signature<{ recordId: string; edge: string; headData?: Json }, AwaitStatus>;
  wakeKeys: Signature<{ raw: Json }, string[]>;
  runPeriodic: Signature<{ name: string }, Nothing>;
  refreshCredential: Signature<NoParams, { fields: Record<string, string> }>;

  "limiter.open": Signature<Optional<{ settings: Fields }>, Nothing>;
  "limiter.acquire": Signature<
    { key: string; cost: number; limits: Bucket[]; holdMs: number },
    { granted: true; permit: string } | { granted: false; retryAt: string }
  >;
  "limiter.release": Signature<{ permit: string }, Nothing>;
  "limiter.throttle": Signature<
    { key: string; until: string } & Optional<{ replace: boolean }>,
    Nothing
  >;

  "store.open": Signature<
    Optional<{ settings: Fields; storeVersion: number }>,
    { tenant: string; storeVersion?: number }
  >;
  "kv.get": Signature<StoreKey, { found: boolean; value?: unknown }>;
  "kv.set": Signature<StoreKey & { value: Json }, Fields | Nothing>;
  "kv.delete": Signature<StoreKey, { deleted: boolean }>;
  "kv.list": Signature<
    { install: string } & Optional<{ prefix: string; after: string; limit: number }>,
    { entries: { key: string; value: unknown }[]; next?: string }
  >;
  "kv.compareAndSet": Signature<StoreKey & { expected?: Json; value: Json }, { wrote: boolean }>;
  "queue.commit": Signature<
    Optional<{ pushes: Push[]; wakes: Wake[]; swaps: Swap[]; limit: number }>,
    { outcome: "done"; added: boolean[] } | { outcome: "conflict" | "full" }
  >;
  "queue.claim": Signature<
    { queue: string; max: number; leaseMs: number; mark: number },
    { items: Item[]; nextDueMs?: number }
  >;
  "queue.settle": Signature<{ queue: string; settlements: Settlement[] }, number>;
  "queue.move": Signature<
    { queue: string; from: ItemState; to: ItemState } & Optional<{ id: string; note: string }>,
    number
  >;
  "queue.list": Signature<{ max: number } & Optional<ItemFilter>, Item[]>;
  "queue.count": Signature<Fields, ({ queue: string } & Record<ItemState, number>)[]>;
  "queue.sweep": Signature<{ ageMs: number }, { deleted: number; nextMs?: number }>;
}

type ItemState = "pending" | "done" | "dead";
type Entry = { id: string; queue: string; body: string } & Optional<{ key: string }>;
type Push = Entry & Optional<{ state: ItemState }>;
type Item = Entry & {
  seq: number;
  state: ItemState;
  attempts: number;
  pushedAt: string;
  note?: string;
};
type ItemFilter = {
  id: string;
  queue: string;
  prefix: string;
  state: ItemState;
  after: number;
  newest: boolean;
};
type Wake = { queue: string; key: string };
type Swap = StoreKey & { value: string } & Optional<{ expected: string }>;
type Settlement = { id: string; mark: number; fate: Disposition } & Optional<{ note: string }>;
type Disposition =
  | { kind: "done" | "dead" }
  | { kind: "hold"; ms: number }
  | ({ kind: "wait"; ms: number } & Optional<{ key: string }>);

type StoreKey = { install: string; key: string };

/** One limit, and the key that it counts under. */
export interface Bucket extends Optional<{ calls: number; perMs: number; concurrent: number }> {
  key: string;
}

/** The keys of a reference, or of an entry point's root edge, that describe its arrivals. */
export interface Listenable {
  listenable?: boolean;
  /** A webhook for the connection or for each parent record, or `poll`. Else `ctx.arrive`. */
  delivery?: "connection" | "scope" | "polled";
  /** Present exactly when `delivery` is `polled`. */
  pollEverySeconds?: number;
  /** With `delivery: "scope"`, the earlier edge whose record a subscription is made for. */
  scopedBy?: string;
  /** The landing's fields that name an arrival. */
  identity?: Json;
  /** The landing's fields that change when the arrival does. */
  version?: Json;
  sequenced?: "chronological" | "document" | "arrival";
  /** `false` if the edge is endless, unless a filter pins the fields in `boundedBy`. */
  bounded?: boolean;
  boundedBy?: Json;
  /** The earlier edges whose records come along as `parents`. */
  carries?: Json;
  cursor?: Json;
  attributes?: Json;
  addressed?: Json;
  membersChange?: Json;
  capability?: Json;
}

export interface EntryPoint extends Listenable {
  typeId: string;
  displayName: string;
  writable?: boolean;
  readable?: boolean;
  fires?: boolean;
  /** With `fires`, the types of those events. */
  firesOn?: string[];
  /** The name of the root's edge to these records, if it is not `displayName`. */
  collectionName?: string;
  description?: string;
}

export interface TypeDescriptor {
  typeId: string;
  displayName: string;
  fields: FieldDescriptor[];
  references: Reference[];
  /** Whether `deleteRecord` removes one. */
  deletable?: boolean;
  description?: string;
}

export interface FieldDescriptor extends Fields {
  fieldId: string;
  displayName: string;
  kind:
    | "string"
    | "number"
    | "boolean"
    | "date"
    | "file"
    | "json"
    | "enum"
    | "reference"
    | "owned"
    | "record";
  /** With the kind `owned`, the text that the module parses. */
  owned?: { name: string; allowPattern?: Json; format?: Json };
  /** With the kind `record`, the nested record's type. */
  record?: { typeId: string };
  mayBeAbsent?: boolean;
  enumValues?: unknown[];
  writable?: boolean;
  required?: boolean;
  cardinality?: "one" | "many";
  description?: string;
}

/** One edge of a type. */
export interface Reference extends Fields, Listenable {
  fieldId: string;
  targetTypeId: string;
  name?: string;
  readable?: boolean;
  writable?: boolean;
  awaitable?: boolean;
  watchable?: boolean;
  resolvesEmpty?: boolean;
  cardinality?: "one" | "many";
  direction?: Direction;
  description?: string;
}

export type Direction = "outgoing" | "incoming";

export type Identity =
  | { kind: "stable"; recordId: string; data?: Json }
  | { kind: "unstable"; recordId?: undefined; data?: Json };

/** A record as a caller hands it back. The root's type is `meta`. */
export interface Position extends Optional<{ adapterType: string; recordType: string }> {
  identity: Identity;
}

export interface Related extends Fields {
  position: { adapterType: string; recordType: string; identity: Identity };
}

/** `where`, `orderBy` and `limit` are hints, which the caller applies again. */
export interface Walk
  extends Optional<{ direction: Direction; where: Json; orderBy: Json; limit: number }> {
  position: Position;
  fieldId: string;
}

export interface Page {
  items: Related[];
  /** Present if there is another page. */
  nextCursor?: unknown;
}

export interface RecordRef {
  recordType: string;
  externalId: string;
}

type Mutation = Optional<{ mutationContext: Fields }>;

export interface Write extends Mutation, Optional<{ evidence: Json; resources: Json }> {
  recordType: string;
  fields: Fields;
  parentLinks?: (RecordRef & { edgeName: string; data?: Json })[] | null;
}

export interface Link extends Mutation {
  from: RecordRef;
  edgeName: string;
  to: RecordRef;
}

/** A record as a write or a match returns it. */
export interface WrittenRecord {
  adapterType: string;
  externalId: string;
  recordType?: string;
  data?: Fields;
  url?: string;
  events?: unknown[];
  /** What an update did with its parent links. */
  association?: "made" | "already" | "unsupported" | "none";
}

export type FileRef = Optional<{
  __brand: "FileRef";
  name: string;
  contentType: string;
  size: number;
  source: Fields;
  url: string;
}>;

export interface EventType {
  tag: string;
  positionType: string;
  match?: { path: string; equals: unknown };
}

export interface Event {
  payload: unknown;
  externalId?: string;
  tag?: string;
  eventType?: string;
  changeType?: string;
  recordType?: string;
  actor?: unknown;
  occurredAt?: string;
  changedFields?: string[];
  /** The provider's id for the occurrence. A host delivers each key once. */
  idempotencyKey?: string;
}

export interface Events {
  events: Event[];
  arrivals?: Arrival[];
  /** The host passes this value to the next call. */
  checkpoint?: unknown;
}

/** An answer that has arrivals need not have `events`. */
export interface Arrivals extends Partial<Events> {
  arrivals: Arrival[];
}

/** What a poll of an edge brought. The arrivals of the first poll make no receipts. */
export interface Polled {
  arrivals: Arrival[];
  /** The host passes this value to the next poll. */
  cursor?: unknown;
  /** Asks for the next poll before the interval is over, in ISO 8601. */
  pollAgainAt?: string;
}

/** A record that arrived on a listenable edge, or the news that the edge's record was deleted. */
export type Arrival = RecordArrival | { edge: string; key: string; gone: true };

export interface RecordArrival {
  edge: string;
  /** The record whose edge it is, as `awaitKeys` names it. A root edge has none. */
  key?: string;
  /** Names the arrival on its edge. The host drops a repeat of one identity and version. */
  identity: string;
  version?: string;
  landing: ArrivedRecord;
  /** A record or `null` for each edge in the edge's `carries`, outermost first. */
  parents?: (ArrivedRecord | null)[];
  /** The record concerned, when that is not the landing. */
  about?: RecordRef;
  occurredAt?: string;
  actor?: Actor;
  /** Whether the module has applied the `filter` that it was sent. */
  takenApplied?: boolean;
  /** The name of a listen that must not get it. */
  notFor?: string;
}

export interface ArrivedRecord extends Partial<Landing> {
  fields: Fields;
  /** The names of the fields that the module could not read. */
  unknown?: string[];
}

export interface Actor {
  identifier: string;
  scheme: string;
  email?: string;
  name?: string;
  label?: string;
  proven?: unknown;
}

/** A record whose edge is awaited. */
export interface Head extends Optional<{ headData: Json; recordType: string }> {
  recordId: string;
}

/** An answer of the module's own to a provider's request. It has at most one body. */
export interface InboundReply {
  status: number;
  text?: string;
  html?: string;
  json?: unknown;
}

export interface InboundRequest {
  method: string;
  path: string;
  query?: string | null;
  headers: Record<string, string>;
  /** The exact bytes, in base64. */
  body: string;
}

export type Verdict =
  | ({ outcome: "accepted"; wakeKeys?: string[]; deliveryId?: string; reply?: InboundReply } & (
      | Events
      | Arrivals
    ))
  | { outcome: "refused"; status?: number }
  | ({ outcome: "reply" } & InboundReply);

export type AwaitStatus =
  | { status: "pending"; correlationKey: string }
  | { status: "landed"; correlationKey: string; landings: Landing[] }
  | { status: "empty" };

export interface Landing {
  recordId: string;
  recordType?: string;
  fields: Fields;
}

export interface PluginOutput {
  text?: string;
  data?: Fields;
  records?: unknown[];
  outcome?: unknown;
  costMicrodollars?: number;
  /** Files for the host to store, by the field of `data` that each is to fill. */
  files?: Record<string, { base64: string; name?: string; contentType?: string }>;
  warnings?: string[];
}
