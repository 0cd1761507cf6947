// The shapes of a request, of each method's params, and of a module's definition.

/** @import { Key, Shape } from "./shape.mjs" */

import { readFileSync } from "node:fs";

// The syntax for importing JSON differs between Node releases, and some print a warning.
const signatures = readFileSync(new URL("signatures.json", import.meta.url), "utf8");

/** @type {Map<string, Shape>} */
export const PARAMS = new Map(Object.entries(JSON.parse(signatures)));

/**
 * A name that ends in `!` is required.
 * @type {(shapes: Record<string, Shape>) => Key[]}
 */
const keys = (shapes) =>
  Object.entries(shapes).map(([name, shape]) => ({
    name: name.replace("!", ""),
    required: name.endsWith("!"),
    shape,
  }));
/** @type {(shapes: Record<string, Shape>) => Shape} */
const open = (shapes) => ({ is: "object", of: keys(shapes) });
/** @type {(shapes: Record<string, Shape>) => Shape} */
const closed = (shapes) => ({ is: "closed", of: keys(shapes) });
/** @type {(of: Shape) => Shape} */
const list = (of) => ({ is: "list", of });
/** @type {(of: Shape) => Shape} */
const map = (of) => ({ is: "map", of });
/** @type {(...of: string[]) => Shape} */
const word = (...of) => ({ is: "word", of });

/** @type {Shape[]} */
const [ANY, BOOL, TEXT, AMOUNT, COUNT] = [
  { is: "any" },
  { is: "bool" },
  { is: "text" },
  { is: "amount" },
  { is: "whole", of: [1, 2 ** 32 - 1] },
];
const OBJECT = open({});
const TEXTS = list(TEXT);

/** The least that a body must hold to be a request envelope. */
export const ENVELOPE = open({ "method!": TEXT, cacheScopeId: TEXT });

export const CONTEXT = open({
  settings: OBJECT,
  credential: open({ "name!": TEXT, "fields!": map(TEXT) }),
  hostLimits: open({ "url!": TEXT, "ticket!": TEXT }),
  inbound: open({ "url!": TEXT }),
  hostRelease: TEXT,
});

const FIELDS = list(closed({ "name!": TEXT, label: TEXT, secret: BOOL, optional: BOOL }));

const CREDENTIAL = closed({
  "name!": TEXT,
  "kind!": word("static", "oauth2"),
  fields: FIELDS,
  oauth2: closed({
    "authorizeUrl!": TEXT,
    "tokenUrl!": TEXT,
    scopes: TEXTS,
    clientAuth: word("basic", "body"),
    pkce: BOOL,
    authorizeParams: map(TEXT),
  }),
});

const INBOUND = closed({
  "providerKey!": TEXT,
  "scheme!": word(
    "hmac_sha256_hex",
    "airtable_mac",
    "attio",
    "affinity_hex_or_b64",
    "slack_v0",
    "telegram_secret_token",
    "remote",
    "module",
  ),
  signatureHeaders: TEXTS,
  intercepts: list(word("slack_url_verification")),
  secretIssuedBy: word("installer", "provider"),
  deliveryId: closed({ "header!": TEXT }),
  captureHeaders: TEXTS,
  redactFields: TEXTS,
});

const PLUGIN = closed({
  "run!": ANY,
  spec: closed({
    description: TEXT,
    args: TEXTS,
    argTypes: OBJECT,
    requiredArgs: TEXTS,
    priced: BOOL,
    effects: ANY,
    output: ANY,
    fedArgs: ANY,
    fedByExtraction: BOOL,
    inputSchema: ANY,
    outputSchema: ANY,
  }),
});

const SCOPE = word("credential", "module", "install", "team");
const FORMAT = word("cron", "timezone", "fields", "strings");

export const DEFINITION = closed({
  protocolMinor: { is: "whole", of: [0, 2 ** 32 - 1] },
  adapterType: TEXT,
  name: TEXT,
  kind: word("adapter", "plugin", "core"),
  slot: word(
    "store",
    "limiter",
    "loopGuard",
    "models",
    "judge",
    "files",
    "ocr",
    "browser",
    "secrets",
    "wake",
  ),
  displayName: TEXT,
  description: TEXT,
  methods: OBJECT,
  actions: OBJECT,
  plugins: closed({ "package!": TEXT, "plugins!": map(PLUGIN) }),
  settings: FIELDS,
  credentials: list(CREDENTIAL),
  limits: list(closed({ "scope!": SCOPE, calls: COUNT, per: TEXT, concurrent: COUNT })),
  hostLimits: BOOL,
  hostModels: BOOL,
  inbound: INBOUND,
  poll: closed({ "intervalSeconds!": AMOUNT }),
  periodic: list(closed({ "name!": TEXT, "intervalSeconds!": AMOUNT })),
  supportedTriggers: TEXTS,
  subscribableEvents: TEXTS,
  defaultSubscribedEvents: TEXTS,
  listenConfig: list(closed({ "key!": TEXT, required: BOOL, format: FORMAT })),
  subscriptionScopeKeys: TEXTS,
  resendWindowSeconds: AMOUNT,
  positionArgs: list(closed({ "name!": TEXT, optionsFrom: TEXT, label: TEXT })),
  webhookEventTypeId: TEXT,
  runtimeCapabilities: closed({
    traversal: closed({ incoming: BOOL, edgeProperties: BOOL }),
    resources: BOOL,
  }),
  handbookSection: closed({ "title!": TEXT, "content!": TEXT }),
  vocabulary: ANY,
  baseUrl: TEXT,
  authStrategy: closed({ "kind!": word("bearer", "shared_secret"), header: TEXT }),
});
