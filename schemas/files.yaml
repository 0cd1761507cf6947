# The JSON Schemas that `lf schema` prints, one for each kind of file. A test holds their keys to
# those that `lf` reads. What a schema cannot say, `lf check` does.

x-anchors:
  - &text { type: [string, number, boolean] }
  - &path { type: string }
  - &duration { type: [number, string], minimum: 0, pattern: '^ *[0-9.]+ *(ms|s|m|h|d)? *$' }
  - &size { type: [number, string], exclusiveMinimum: 0, pattern: '^[0-9.]+ *([kKmMgG][iI]?)?[bB]?$' }
  - &names { type: [array, string], items: { type: string } }
  - &name { type: string, pattern: '^[a-z][a-z0-9_]*$' }
  - &closed { type: object, additionalProperties: false }
  - &timeouts
    startTimeout: { <<: *duration, description: How long a module may take to become ready (30s). }
    callTimeout: { <<: *duration, description: How long a call may take (10m). }
    drainTimeout: { <<: *duration, description: How long a stop waits for calls in flight (30s). }
    stopTimeout: { <<: *duration, description: From SIGTERM to SIGKILL (10s). }
  - &restart { enum: [always, on-failure, never] }
  - &health
    <<: *closed
    type: [object, boolean]
    description: Whether and how often it is probed while it runs.
    properties: { every: *duration, timeout: *duration, failures: { type: integer, minimum: 1 } }
  - &resources
    <<: *closed
    properties: { memory: *size, openFiles: { type: integer, minimum: 16 } }
  - &sandbox
    <<: *closed
    type: [object, boolean]
    description: true for the strict sandbox, or what it may reach there beside its own; false for none.
    properties: { read: *names, write: *names }
  - &scopes { type: array, items: *text, uniqueItems: true }
  - &field-keys
    type: { type: string, description: "string, int, number, bool, timestamp, duration, json, list[T], map[string, T], or a schema's name." }
    $ref: &ref { type: string, pattern: "^#/schemas/", description: In place of type. }
    required: { type: boolean }
    default: { description: What an input is when it is left out. }
    description: *text
    enum: { type: array, minItems: 1 }
    pattern: { <<: *text, description: A regular expression. }
    min: { type: number, description: "Of a number its value, and of anything else its length." }
    max: { type: number }
    sensitive: { type: boolean, description: Kept out of logs and recordings. }
  - &fields
    type: object
    patternProperties: { ^x-: {} }
    additionalProperties: { <<: *closed, properties: *field-keys }
  - &output { <<: *fields, description: "A map of fields, or one $ref.", properties: { $ref: *ref } }

lf:
  title: lf.yaml
  <<: *closed
  type: [object, "null"]
  properties:
    <<: *timeouts
    externals: { <<: *path, description: The folder of modules (externals). }
    core:
      <<: *closed
      description: What fills each slot. A bundled module, or the name of one of the project's.
      patternProperties: { ^movements$: { description: Listen-Fire's engine's. Ignored. } }
      properties:
        store: { type: string, examples: ["@lf/sqlite-store", "@lf/postgres-store"] }
        limiter: { type: string, examples: ["@lf/memory-limiter", "@lf/postgres-limiter"] }
        files: { type: string, examples: ["@lf/local-files", "@lf/store-files", "@lf/s3-files"] }
        loopGuard: { type: string, examples: ["@lf/echo-guard"] }
        models: { type: string, examples: ["@lf/models"] }
        judge: { type: string, examples: ["@lf/judge"] }
        ocr: { type: string, examples: ["@lf/tesseract"] }
        browser: { type: string }
        secrets: { type: string }
        wake: { type: string }
        after: { <<: *names, description: "Processes that must be ready before a slot is opened, such as the store's database." }
    stateDir: { <<: *path, description: The state folder (.lf). }
    keyFile: { <<: *path, description: "The encryption key, as 64 hex digits." }
    listen: { type: [string, integer], description: "An IP address and port, or a port (127.0.0.1:4100). Port 0 picks one." }
    publicListen: { type: [string, integer], description: "A second address, which serves only the doors." }
    publicUrl: { type: string, description: How providers reach the doors. }
    oauth:
      <<: *closed
      properties:
        redirectUri: { type: string, description: "Where a provider sends the browser after a sign-in, as it is registered there." }
    tls:
      <<: *closed
      description: PEM files with which to serve HTTPS.
      required: [cert, key]
      properties: { cert: *path, key: *path }
    trustedNetwork: { type: boolean, description: "A proxy or a private network protects plain HTTP beyond loopback." }
    team: { type: string, description: "A UUID, sent to modules." }
    allowHosts: { <<: *names, description: The hosts that a self-hosted connector's connection may name. }
    moduleIdleTimeout: { <<: *duration, description: How long a lazy module runs on after its last call (5m). }
    maxBodySize: { <<: *size, description: The largest request or answer (128MiB). }
    maxFileSize: { <<: *size, description: The largest stored file (16GiB). }
    maxRunCostUsd: { type: [number, string], minimum: 0, description: The cap on one run's spend. }
    deliveries:
      <<: *closed
      properties:
        retainDays: { type: number, minimum: 0, maximum: 3650, description: How long settled receipts stay (14). }
        maxWaiting: { type: integer, minimum: 1, description: The most pending and dead receipts of each listen. }
        retryAfter: { type: [array, number, string], items: *duration, description: The pause after each failed delivery. }
    pollEvery: { type: object, additionalProperties: *duration, description: "The time between polls, by module or connection." }
    resendWindow: { type: object, additionalProperties: *duration, description: "For how long an arrival counts as a repeat, by module or connection." }
    processes:
      type: object
      description: What to run that is no module, by name. A process may be just its command.
      patternProperties: { ^x-: {} }
      additionalProperties:
        <<: *closed
        type: [object, string, array]
        required: [command]
        properties:
          command: { type: [array, string, boolean], description: "A line for /bin/sh, or a program and its arguments." }
          after: { <<: *names, description: Processes and modules that must be ready first. }
          api:
            <<: *closed
            type: [object, boolean]
            description: Sets LF_URL and LF_API_TOKEN. A mapping is the scope of a token of its own.
            properties: { modules: *names, using: *names, listens: *names, readOnly: { type: boolean } }
          dir: { <<: *path, description: The working folder (that of this file). }
          ready:
            <<: *closed
            type: [object, string]
            examples: [exit]
            description: exit for a one-off, or one check.
            properties:
              port: { type: integer, minimum: 1, maximum: 65535, description: A port of localhost that takes a connection. }
              http: { type: string, description: A URL that answers with a status below 400. }
              log: { <<: *text, description: Text in a line that it prints. }
              command: { <<: *text, description: A line for /bin/sh that exits with 0. }
          env: { type: object, description: "Variables to set. {lf} is the process's state folder." }
          passEnv: { <<: *names, description: Secret variables that it may have. }
          start: { enum: [eager, manual], description: "manual: start only on lf start." }
          restart: *restart
          replicas: { type: integer, minimum: 1, maximum: 256, description: Copies to run. }
          health: *health
          resources: *resources
          sandbox: *sandbox
          watch: { <<: *names, description: Globs for lf up --watch. }
          startTimeout: { <<: *duration, description: How long it may take to become ready. A one-off has no limit. }
          stopTimeout: { <<: *duration, description: From the stop signal to SIGKILL. }
          stopSignal: { type: [string, integer], description: The signal that stops it (SIGTERM)., examples: [SIGINT] }
          stopCommand: { <<: *text, description: A line for /bin/sh that is run before the signal. }
    listenGroups: { type: array, items: *text, description: Names under which listens that an application creates share their receipts. }
    listens:
      type: object
      description: The events that the application wants, by a name for each interest.
      additionalProperties:
        <<: *closed
        required: [module]
        properties:
          module: *name
          using: { <<: *text, description: The connection to act as. }
          events: { <<: *names, description: The event types that it takes. }
          trigger: { type: string, description: "A connector's trigger, in place of events." }
          config: { type: object, description: What the module or the trigger asks for. }
          edge: { <<: *text, description: "A listenable edge, in place of events." }
          recordType: { <<: *text, description: "The landings' type, where several edges have that name." }
          scope: { <<: *text, description: The id of the record whose edge it is. }
          filter: { description: What the module is asked to select on the edge. }
          where: { type: object, description: The values that a landing's fields must have. }
          every: { <<: *duration, description: The time between polls. }
          concurrency: { type: integer, minimum: 1, maximum: 256, description: Deliveries at once (8). }
          fire:
            <<: *closed
            description: Where receipts go. Without it, the application claims them.
            properties:
              url: { type: string, description: Where each is posted. }
              secretEnv: { type: string, description: The variable that holds the signing key. By default lf makes a key. }
              ca: { <<: *path, description: Further PEM roots. }
              module: *name
              plugin: { type: string, description: The plugin of that module which takes each event. }

lf-external:
  title: lf-external.yaml
  <<: *closed
  required: [name]
  oneOf:
    - { required: [command], properties: { command: &given { not: { type: "null" } } } }
    - { required: [module], properties: { module: *given } }
    - { required: [url], properties: { url: *given } }
    - { required: [mcp], properties: { mcp: *given } }
    - { required: [replay], properties: { replay: *given } }
  properties:
    <<: *timeouts
    name: { <<: *name, not: { enum: [callback, ask] }, description: "An adapter's equals its manifest's adapterType." }
    kind: { enum: [adapter, plugin, core] }
    slot: { enum: [movements, store, limiter, files, loopGuard, models, judge, ocr, browser, secrets, wake] }
    settings:
      type: [object, array]
      description: For a core module. A mapping of values, or a list of the settings that its install holds.
      items:
        <<: *closed
        required: [name]
        properties:
          name: *text
          label: { <<: *text, description: What lf connect shows for it. }
          secret: { type: boolean, description: Kept out of logs and errors (true). }
          optional: { type: boolean }
    protocol: { enum: [2, "2"] }
    command: { type: [array, string], description: What to run in the module's folder. No shell runs. }
    module: { type: string, description: "A bundled module, or a JavaScript, TypeScript or Python file written on a kit.", examples: ["@lf/acme-crm", "@lf/text", ./module.mjs] }
    url: { type: string, description: "Where something else runs it: https://…, http://…, unix:<path> or http+unix://…" }
    mcp:
      <<: *closed
      description: An MCP server, whose tools become the module's plugins. Give command or url.
      properties:
        type: { enum: [stdio, http, streamable-http, streamableHttp], description: Optional. It must agree with command or url. }
        command: { type: [array, string], description: "What to run in the module's folder. With args, only the program." }
        args: { type: [array, string], description: The program's arguments. }
        env: { type: object, description: "Variables to set. {install.NAME} is a field of the module's install." }
        cwd: { <<: *path, description: The server's working folder. }
        url: { type: string, description: Its Streamable HTTP endpoint. }
        headers: { type: object, description: "Headers to send. {install.NAME} is a field of the module's install." }
        ca: { <<: *path, description: Further PEM roots for an HTTPS url. }
        limits:
          <<: *closed
          type: [array, object, "null"]
          description: How often the server may be called.
          properties: &limit-keys
            calls: { type: integer, minimum: 1, description: The most calls in any window. }
            per: { <<: *duration, description: The window. }
            concurrent: { type: integer, minimum: 1, description: The most calls at once. }
          items: { <<: *closed, properties: *limit-keys }
    replay: { <<: *path, description: A recording that answers in its place. }
    connector: { <<: *path, description: Its connector manifest. }
    ca: { <<: *path, description: Further PEM roots for an HTTPS url. }
    auth:
      <<: *closed
      description: How lf proves itself to the module.
      required: [kind, field]
      properties:
        kind: { enum: [bearer, shared_secret] }
        field: { type: string, description: The install's field that holds the secret. }
        header: { type: string, description: For shared_secret. }
    webhook:
      <<: *closed
      description: How its provider signs, if the manifest does not say.
      required: [signature, secretField]
      properties:
        signature: { enum: [hmac-sha256] }
        secretField: { type: string }
        header: { type: string }
        deliveryIdHeader: { type: string }
    env: { type: object, description: "Variables to set. {lf} is the module's state folder." }
    passEnv: { <<: *names, description: Variables to copy from lf's environment. }
    runtime: { type: string, description: A program and its lowest major version., examples: [node 22] }
    after: { <<: *names, description: Modules and processes that must be ready first. }
    start: { enum: [eager, lazy], description: "lazy: start on the first call, and stop when idle." }
    restart: *restart
    replicas: { type: integer, minimum: 1, maximum: 256, description: Processes that share the calls. }
    overlap: { type: boolean, description: false for a module that cannot run twice. A fixed port implies that. }
    health: *health
    resources: *resources
    sandbox: *sandbox
    watch: { <<: *names, description: Globs for lf up --watch. }

secrets:
  title: secrets.yaml
  type: [object, "null"]
  patternProperties: { ^x-: {} }
  additionalProperties:
    type: [object, "null"]
    description: An install, or with `credential` a connection. Its other keys are its fields.
    properties:
      module: { type: string, description: The module that it belongs to. }
      external: { type: string, description: "In place of module, for an install that is a connection too." }
      credential: { type: string, description: The declared credential that it fills. }
      default: { type: boolean, description: Whether a call without `using` takes it. }

connector:
  title: A connector manifest
  <<: *closed
  required: [manifest, connector, version, auth]
  properties:
    manifest: { enum: [1] }
    connector: *name
    version: { type: string, description: SemVer. }
    self_hosted: { type: boolean }
    auth:
      <<: *closed
      required: [type]
      properties:
        type: { type: string, pattern: "^(none|api_key|bearer|basic|oauth2|x-.+)$" }
        scopes: *scopes
    connection:
      <<: *fields
      additionalProperties:
        <<: *closed
        properties: { <<: *field-keys, source: { enum: [user, auth] }, prompt: *text, in: { enum: [host, path] } }
    schemas:
      <<: *fields
      additionalProperties:
        <<: *closed
        properties: { defined_by: { enum: [connection] }, properties: *fields, additionalProperties: { type: boolean } }
    actions:
      <<: *fields
      additionalProperties:
        <<: *closed
        required: [effects, idempotency, deterministic, validated_output]
        properties:
          effects: { enum: [read, write] }
          idempotency: { enum: [inherent, keyed, none] }
          idempotency_input: { type: string }
          deterministic: { type: boolean }
          validated_output: { type: boolean }
          dry_run: { enum: [delegate] }
          scopes: *scopes
          input: *fields
          output: *output
          errors:
            <<: *fields
            additionalProperties:
              <<: *closed
              required: [class]
              properties: { class: { enum: [retryable, fatal, unknown] }, message: *text }
          retry:
            <<: *closed
            required: [attempts, backoff]
            properties:
              attempts: { type: integer, minimum: 1, maximum: 1000 }
              backoff: { enum: [none, fixed, exponential] }
              initial: *duration
              max: *duration
          rate_limit: {}
          sample: {}
    triggers:
      <<: *fields
      additionalProperties:
        <<: *closed
        required: [kind, binds]
        properties:
          kind: { enum: [external, poll, schedule] }
          binds: { type: string }
          scopes: *scopes
          input: *fields
          output: *output
          correlate_on: { type: array, items: { type: string }, minItems: 1, uniqueItems: true }
          delivery_id: { type: string }
          sample: {}

overlay:
  title: A schema overlay
  <<: *closed
  required: [overlay, connector, connection, schemas]
  properties:
    overlay: { enum: [1] }
    connector: *name
    connection: *text
    schemas: { <<: *fields, additionalProperties: *fields }
