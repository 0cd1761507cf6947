/** A module's declarations, under the manifest's own keys. */
export interface Declarations {
  /** The oldest minor that a host must have. The kit raises it if a declaration needs more. */
  protocolMinor?: number;
  /** An adapter's slug, which must be its install's name. */
  adapterType?: string;
  /** A core module's own name. */
  name?: string;
  /** By default `core` with a `slot`, `plugin` with nothing but `plugins`, else `adapter`. */
  kind?: "adapter" | "plugin" | "core";
  slot?:
    | "store"
    | "limiter"
    | "loopGuard"
    | "models"
    | "judge"
    | "files"
    | "ocr"
    | "browser"
    | "secrets"
    | "wake";
  displayName?: string;
  description?: string;
  /** The values that the install supplies and every request carries. */
  settings?: Field[];
  /** The alternative ways to sign in at the provider. A connection uses one. */
  credentials?: CredentialSpec[];
  /** The provider's limits on calls. */
  limits?: Limit[];
  /** Set this only if every request to the provider goes through `ctx.fetch` or `ctx.permit`. */
  hostLimits?: boolean;
  hostModels?: boolean;
  /** How the provider's webhooks are verified. */
  inbound?: Inbound;
  /** How often to poll for events. Requires the method `poll`. Polled edges do not need it. */
  poll?: { intervalSeconds: number };
  /** Requires the method `runPeriodic`. */
  periodic?: { name: string; intervalSeconds: number }[];
  /** `["webhook"]` if the system announces events. */
  supportedTriggers?: string[];
  subscribableEvents?: string[];
  defaultSubscribedEvents?: string[];
  /** The keys that a listen's `config` may have. */
  listenConfig?: {
    key: string;
    required?: boolean;
    format?: "cron" | "timezone" | "fields" | "strings";
  }[];
  /** The keys of a listen's `config` for each of whose values there is a subscription. */
  subscriptionScopeKeys?: string[];
  /** For how long an arrival may be reported again. An hour by default. */
  resendWindowSeconds?: number;
  /** Values that a connection may hold, and that its every call carries in `settings`. */
  positionArgs?: { name: string; optionsFrom?: string; label?: string }[];
  webhookEventTypeId?: string;
  runtimeCapabilities?: {
    traversal?: { incoming?: boolean; edgeProperties?: boolean };
    resources?: boolean;
  };
  handbookSection?: { title: string; content: string };
  vocabulary?: unknown;
  baseUrl?: string;
  authStrategy?: { kind: "bearer" | "shared_secret"; header?: string };
}

/** One setting, or one field of a credential. */
export interface Field {
  name: string;
  label?: string;
  /** Whether the host keeps its value out of logs and errors. True by default. */
  secret?: boolean;
  optional?: boolean;
}

export interface CredentialSpec {
  name: string;
  kind: "static" | "oauth2";
  fields?: Field[];
  oauth2?: {
    authorizeUrl: string;
    tokenUrl: string;
    scopes?: string[];
    clientAuth?: "basic" | "body";
    pkce?: boolean;
    authorizeParams?: Record<string, string>;
  };
}

/** A rate, a cap on concurrent calls, or both. */
export interface Limit {
  scope: "credential" | "module" | "install" | "team";
  calls?: number;
  /** The window that `calls` counts over: `500ms`, `10s`, `1m`, `1h`, `1d`. */
  per?: string;
  concurrent?: number;
}

export interface Inbound {
  providerKey: string;
  /** `module` requires the method `checkInbound`. */
  scheme:
    | "hmac_sha256_hex"
    | "airtable_mac"
    | "attio"
    | "affinity_hex_or_b64"
    | "slack_v0"
    | "telegram_secret_token"
    | "remote"
    | "module";
  signatureHeaders?: string[];
  intercepts?: "slack_url_verification"[];
  secretIssuedBy?: "installer" | "provider";
  deliveryId?: { header: string };
  /** The only headers that a kept request keeps, beside its content type and delivery id. */
  captureHeaders?: string[];
  /** Members of the body, the form or the query that are removed before a request is kept. */
  redactFields?: string[];
}

/** What a plugin takes and returns. */
export interface PluginSpec {
  description?: string;
  /** The arguments. Those in `argTypes` or `requiredArgs` need not be repeated here. */
  args?: string[];
  /** Types by argument, such as `text`, `number` and `file`. */
  argTypes?: Record<string, unknown>;
  /** The arguments without which a call is refused. */
  requiredArgs?: string[];
  /** Whether a call may cost money. */
  priced?: boolean;
  /** As in `{ reads: ["the web"] }`. */
  effects?: unknown;
  /** As in `{ kind: "value", type: "text" }`. */
  output?: unknown;
  fedArgs?: unknown;
  fedByExtraction?: boolean;
  /** A JSON Schema of `config`, for `lf generate`. */
  inputSchema?: unknown;
  /** A JSON Schema of the result's `data`, for `lf generate`. */
  outputSchema?: unknown;
}
