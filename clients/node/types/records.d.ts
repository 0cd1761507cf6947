import type { Readable } from "node:stream";

/** Any JSON value, with a BigInt for an integer beyond 2^53, and a `Number` for a long decimal. */
// biome-ignore lint/suspicious/noExplicitAny: as with `JSON.parse`, its reader knows its shape.
export type Json = any;

/** Values by name. */
export type Fields = Record<string, Json>;

/** A number of milliseconds, or text such as `"90s"` or `"1h"`. */
export type Duration = number | string;

export interface Abortable {
  /** Ends the wait with an `AbortError`. A call that the module has been sent runs on. */
  signal?: AbortSignal;
}

export interface ModuleOptions extends Abortable {
  /** The connection to act as. */
  using?: string;
  /** The run that the calls are part of. */
  run?: string;
  /** The time allowed for each call, if that is less than the module's `callTimeout`. */
  timeout?: Duration;
}

/** One module of a host, and how to call it. A failed call is a `CallError`. */
export interface Module {
  readonly name: string;
  readonly kv: Kv;
  /** Calls any method. The host adds the params that strict modules require. */
  call<Result = Json>(method: string, params?: object): Promise<Result>;
  plugin<Data = Fields>(name: string, config?: object): Promise<PluginOutput<Data>>;
  catalog(): Promise<Catalog>;
  /** Updates the record that matches, or else creates one. */
  write<F = Fields>(write: Write): Promise<Written<F>>;
  /** A record's fields, or `null` if there is no such record. */
  read<F = Fields>(recordType: string, externalId: string): Promise<F | null>;
  /** Every record of a readable type. One page is in memory at a time. */
  list<F = Fields>(recordType: string, hints?: WalkHints): AsyncGenerator<FoundRecord<F>, void>;
  /** Every record along an edge, which is named by its `fieldId`. */
  related<F = Fields>(
    position: Position,
    edge: string,
    hints?: WalkHints,
  ): AsyncGenerator<FoundRecord<F>, void>;
  /** Opens a ref that this module gave, as this connection. */
  open(ref: FileRef): Promise<FileStream>;
}

/** Passed on to the module, which may ignore `where`, `orderBy` and `limit`. */
export interface WalkHints {
  direction?: "outgoing" | "incoming";
  where?: Json;
  orderBy?: Json;
  limit?: number;
}

/** A record as reads name it. */
export interface Position {
  adapterType?: string;
  recordType: string;
  identity:
    | { kind: "stable"; recordId: string; data?: Json }
    | { kind: "unstable"; recordId?: undefined; data?: Json };
}

export interface FoundRecord<F = Fields> {
  /** A record that its module cannot name has none. */
  externalId: string | undefined;
  recordType: string;
  /** The data that the module listed the record with. `read` may give more. */
  fields: F;
  position: Position;
}

export interface Write {
  recordType: string;
  /** By display name. */
  fields: object;
  /** The fields that an existing record must agree on. Without any, the module decides. */
  match?: readonly string[];
  parentLinks?: readonly { recordType: string; externalId: string; edgeName: string }[];
  /** What the record was made from, such as `[{ fileRef }]`. */
  resources?: readonly object[];
  /** The listen that is making this write. The write's echo does not fire that listen. */
  listen?: string;
}

export interface Written<F = Fields> {
  outcome: "created" | "updated";
  record: { adapterType: string; externalId: string; recordType?: string; data?: F; url?: string };
  /** The steps that failed: attaching a parent, or telling the loop guard. */
  warnings?: string[];
}

export interface PluginOutput<Data = Fields> {
  text?: string;
  data?: Data;
  records?: Json[];
  outcome?: Json;
  costMicrodollars?: number;
  warnings?: string[];
}

export interface Catalog {
  module: string;
  kind: string;
  displayName?: string;
  description?: string;
  types: CatalogType[];
  plugins: { name: string; camelName: string; package: string; spec: Fields }[];
  events: string[];
  actions: Fields[];
  triggers: Fields[];
}

export interface CatalogType extends Fields {
  typeId: string;
  displayName: string;
  collectionName?: string;
  readable: boolean;
  writable: boolean;
  deletable: boolean;
  fields: Fields[];
  edges: Fields[];
}

/** The state that a module keeps in `ctx.kv`. A write is on disk when it returns. */
export interface Kv {
  /** `undefined` if the key is unset, which differs from holding `null`. */
  get<Value = Json>(key: string): Promise<Value | undefined>;
  set(key: string, value: Json): Promise<void>;
  /** Returns whether the key was set. */
  delete(key: string): Promise<boolean>;
  /** The entries whose keys start with `prefix`, in key order. */
  list<Value = Json>(prefix?: string): AsyncGenerator<{ key: string; value: Value }, void>;
  /** Writes only if the key holds `expected`, or is unset if that is `undefined`. */
  compareAndSet(key: string, expected: Json, value: Json): Promise<boolean>;
  /** Stores and returns `change(old)`. It calls `change` again if another writer came between. */
  update<Value = Json>(
    key: string,
    change: (old: NoInfer<Value> | undefined) => NoInfer<Value> | Promise<NoInfer<Value>>,
  ): Promise<Value>;
}

/** A file, as calls name it. */
export interface FileRef {
  __brand?: "FileRef";
  name?: string;
  contentType?: string;
  size?: number;
  source?: Fields;
  url?: string;
}

/** A file's bytes, fetched as fast as they are read. One that stops short fails with `CutError`. */
export interface FileStream extends Readable {
  readonly contentType: string | undefined;
  readonly size: number | undefined;
}

export interface UploadOptions extends Abortable {
  name: string;
  /** By default a Blob's type, or else `application/octet-stream`. */
  contentType?: string;
  /** A stream's length in bytes. If it is given, a file that is too large is refused unread. */
  size?: number;
}

export interface Files {
  /** Stores a file. If a stream fails, this fails with the stream's error and stores nothing. */
  upload(
    source: Uint8Array | string | Blob | AsyncIterable<Uint8Array | string>,
    options: UploadOptions,
  ): Promise<FileRef>;
  /** Opens a ref, whether the file is stored, a module's, or at a public HTTPS URL. */
  open(ref: FileRef, options?: Abortable): Promise<FileStream>;
  list(options?: Abortable): AsyncGenerator<{ ref: FileRef; storedAt: string }, void>;
  delete(ref: FileRef, options?: Abortable): Promise<void>;
}
