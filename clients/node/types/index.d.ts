import type { Awaits, Listen, Listens, Receipt } from "./events.js";
import type { Abortable, Duration, Files, Json, Module, ModuleOptions } from "./records.js";

export * from "./errors.js";
export * from "./events.js";
export * from "./records.js";

export interface ClientOptions {
  /** `https://…`, `unix:PATH`, or `http://…` on loopback. */
  url: string;
  token: string;
  /** The path of a PEM file with roots to trust beside Node's own. */
  ca?: string;
}

/** A pool of connections to one host. An idle client does not keep the program running. */
export class Client {
  constructor(options: ClientOptions);
  /**
   * Finds the host at `LF_URL`, with `LF_API_TOKEN`. Otherwise finds that of the project which
   * `LF_CONFIG` names, or of the one in or above the working folder.
   */
  static discover(): Promise<Client>;
  /** Finds the host of the project at `path`, which is an `lf.yaml` or its folder. */
  static forProject(path: string): Promise<Client>;

  /** The module of this name. If there is none, the first call fails. */
  module(name: string, options?: ModuleOptions): Module;
  /** The listen or group of this name. If there is none, the first request fails. */
  listen<R = Receipt>(name: string): Listen<R>;
  /** Runs the action named `connector.action`. A failed action is an outcome, not an error. */
  action<Output = Json>(
    name: string,
    input?: object,
    options?: ActionOptions,
  ): Promise<ActionOutcome<Output>>;

  readonly files: Files;
  readonly awaits: Awaits;
  readonly listens: Listens;
  readonly runs: Runs;
  readonly connections: Connections;
}

export interface ActionOptions extends Abortable {
  using?: string;
  /** A keyed action takes effect once for each key. By default a key is generated. */
  idempotencyKey?: string;
  dryRun?: boolean;
  /** The time allowed for each attempt. */
  timeout?: Duration;
  run?: string;
  step?: string;
}

export type ActionOutcome<Output = Json> = { attempts: number } & (
  | { status: "success"; output: Output }
  | { status: "suppressed" }
  | {
      /** An `ambiguous` action may have taken effect. */
      status: "failure" | "ambiguous";
      code: string;
      class?: "retryable" | "fatal" | "unknown";
      message?: string;
      details?: Json;
      /** The key that the host generated. It is safe to repeat the action with this key. */
      idempotencyKey?: string;
    }
);

export interface Spend {
  /** In millionths of a US dollar. */
  microdollars: number;
  lines: { microdollars: number; label: string }[];
  warnings?: string[];
}

export interface Runs {
  /** What the calls of a run have cost, or `null` if none reported a cost. */
  spend(id: string): Promise<Spend | null>;
  /** Reports how a run ended. A host that is recording then writes the run to its recording. */
  end(
    id: string,
    ending?: { result?: Json; failure?: { message: string; code?: string } },
  ): Promise<void>;
}

/** An account at a module's provider, without its values. */
export interface Connection {
  /** The name to give as `using`. */
  name: string;
  module: string;
  credential: string | null;
  default: boolean;
  source: "file" | "store";
  health: "ok" | "expired" | "refused" | "damaged";
  error?: string;
  expiresAt: string | null;
  /** The names of its fields. */
  fields: string[];
}

export interface Connections {
  list(): Promise<Connection[]>;
  /** Adds or replaces a connection. */
  add(
    name: string,
    connection: {
      module: string;
      credential?: string;
      default?: boolean;
      fields: Record<string, string>;
    },
  ): Promise<Connection>;
  /** `remains` is true if the secrets file or the environment still has an entry of that name. */
  delete(name: string): Promise<{ remains: boolean }>;
}
