# What `lf schema openapi` and `GET /v1/openapi.json` give. Tests hold it to the router, and real
# answers to its schemas.

x-anchors:
  - &string { type: string }
  - &strings { type: array, items: *string }
  - &integer { type: integer }
  - &boolean { type: boolean }
  - &object { type: object }
  - &instant { type: string, format: date-time }
  - &duration { type: [number, string], description: "Seconds, or text such as 500ms or 10m." }
  - &fields { type: object, additionalProperties: *string }
  - &kind { type: string, enum: [adapter, plugin, core] }
  - &source { type: string, enum: [file, store] }
  - &receipt-state { type: string, enum: [pending, done, dead] }
  - &refusal { $ref: "#/components/responses/Refusal" }
  - &name { name: name, in: path, required: true, schema: *string }
  - &id { name: id, in: path, required: true, schema: *string }
  - &entry { name: entry, in: path, required: true, schema: *string }
  - &provider { name: provider, in: path, required: true, schema: *string }
  - &token { name: token, in: path, required: true, schema: *string }

openapi: 3.1.0
info:
  title: lf
  description: One way to call modules that speak Listen-Fire's adapter protocol 2. Answers may gain keys.
  license: { name: MIT OR Apache-2.0, identifier: MIT OR Apache-2.0 }
servers: [{ url: "http://127.0.0.1:4100" }]
security: [{ apiToken: [] }]

paths:
  /v1/modules:
    get:
      operationId: getStatus
      summary: The host, its modules, listens, webhooks and schedules
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        default: *refusal
  /v1/modules/{name}:
    parameters: [*name]
    get:
      operationId: getModule
      summary: One module's status
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/ModuleStatus" } } }
        default: *refusal
    post:
      operationId: call
      summary: Call a method. A failure of the call is a 200 whose `ok` is false
      parameters:
        - { name: using, in: query, schema: *string }
        - { name: run, in: query, schema: *string }
        - { name: timeout, in: query, schema: *string }
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Request" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        default: *refusal
  /v1/modules/{name}/start:
    parameters: [*name]
    post:
      operationId: startModule
      summary: Start a module, and answer when that is done
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/ModuleStatus" } } }
        default: *refusal
  /v1/modules/{name}/stop:
    parameters: [*name]
    post:
      operationId: stopModule
      summary: Stop a module, and answer when that is done
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/ModuleStatus" } } }
        default: *refusal
  /v1/modules/{name}/restart:
    parameters: [*name]
    post:
      operationId: restartModule
      summary: Restart a module, and answer when that is done
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/ModuleStatus" } } }
        default: *refusal
  /v1/modules/{name}/kv:
    parameters: [*name]
    post:
      operationId: kv
      summary: Read or write a module's state
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/KvRequest" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/KvAnswer" } } }
        default: *refusal
  /v1/modules/{name}/catalog:
    parameters: [*name]
    get:
      operationId: getCatalog
      summary: Types, plugins, actions, triggers and events
      parameters:
        - { name: using, in: query, schema: *string }
        - { name: run, in: query, schema: *string }
        - { name: timeout, in: query, schema: *string }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Catalog" } } }
        default: *refusal
  /v1/modules/{name}/write:
    parameters: [*name]
    post:
      operationId: write
      summary: Update the record that matches, or create one
      parameters:
        - { name: using, in: query, schema: *string }
        - { name: run, in: query, schema: *string }
        - { name: timeout, in: query, schema: *string }
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Write" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Written" } } }
        default: *refusal
  /v1/actions/{name}:
    parameters: [*name]
    post:
      operationId: runAction
      summary: Run the action that `name` gives as connector.action
      parameters:
        - { name: run, in: query, schema: *string }
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/ActionRequest" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/ActionOutcome" } } }
        default: *refusal
  /v1/files:
    post:
      operationId: uploadFile
      summary: Store a file
      parameters:
        - { name: name, in: query, required: true, schema: *string }
      requestBody:
        content: { "*/*": { schema: {} } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/FileRef" } } }
        default: *refusal
  /v1/files/open:
    post:
      operationId: openFile
      summary: The bytes behind a ref
      requestBody:
        content: { application/json: { schema: { type: object, required: [ref], properties: { ref: { $ref: "#/components/schemas/FileRef" }, module: *string, using: *string } } } }
      responses:
        "200":
          description: Done
          content: { "*/*": { schema: {} } }
        default: *refusal
  /v1/runs/{id}:
    parameters: [*id]
    get:
      operationId: getSpend
      summary: What a run has spent
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Spend" } } }
        default: *refusal
  /v1/runs/{id}/end:
    parameters: [*id]
    post:
      operationId: endRun
      summary: End a run, and write its recording
      requestBody:
        content: { application/json: { schema: { type: object, properties: { result: {}, failure: {} } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: *object } }
        default: *refusal
  /v1/listens/{name}/claim:
    parameters: [*name]
    post:
      operationId: claim
      summary: Take the oldest receipts
      requestBody:
        content: { application/json: { schema: { type: object, properties: { max: *integer, waitMs: *integer, leaseMs: *integer } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Receipts" } } }
        default: *refusal
  /v1/listens/{name}/ack:
    parameters: [*name]
    post:
      operationId: ack
      summary: Settle claims as done
      requestBody:
        content: { application/json: { schema: { type: object, required: [claims], properties: { claims: *strings } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [settled], properties: { settled: *integer } } } }
        default: *refusal
  /v1/listens/{name}/nack:
    parameters: [*name]
    post:
      operationId: nack
      summary: Settle claims as failed
      requestBody:
        content: { application/json: { schema: { type: object, required: [claims], properties: { claims: *strings, error: *string } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [settled], properties: { settled: *integer } } } }
        default: *refusal
  /v1/listens/{name}/replay:
    parameters: [*name]
    post:
      operationId: replayDead
      summary: Make a listen's dead receipts pending
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [moved], properties: { moved: *integer } } } }
        default: *refusal
  /v1/listens/{name}/discard:
    parameters: [*name]
    post:
      operationId: discardAll
      summary: Make a listen's receipts of one state done
      parameters:
        - { name: state, in: query, required: true, schema: *receipt-state }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [moved], properties: { moved: *integer } } } }
        default: *refusal
  /v1/events:
    get:
      operationId: listReceipts
      summary: The newest receipts, or those after a cursor
      parameters:
        - { name: listen, in: query, schema: *string }
        - { name: state, in: query, schema: *receipt-state }
        - { name: limit, in: query, schema: *integer }
        - { name: after, in: query, schema: *integer }
        - { name: wait, in: query, schema: *string }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Receipts" } } }
        default: *refusal
  /v1/events/{id}:
    parameters: [*id]
    get:
      operationId: getReceipt
      summary: One receipt
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Receipt" } } }
        default: *refusal
  /v1/events/{id}/replay:
    parameters: [*id]
    post:
      operationId: replayReceipt
      summary: Make a receipt pending
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [moved], properties: { moved: *integer } } } }
        default: *refusal
  /v1/events/{id}/discard:
    parameters: [*id]
    post:
      operationId: discardReceipt
      summary: Make a receipt done
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [moved], properties: { moved: *integer } } } }
        default: *refusal
  /v1/awaits:
    post:
      operationId: createAwait
      summary: Wait on a record's edge, or on a trigger
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/AwaitRequest" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Await" } } }
        default: *refusal
  /v1/awaits/{id}:
    parameters: [*id]
    get:
      operationId: getAwait
      summary: An await, once it has ended or after `wait`
      parameters:
        - { name: wait, in: query, schema: *string }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Await" } } }
        default: *refusal
    delete:
      operationId: cancelAwait
      summary: Cancel an await
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Await" } } }
        default: *refusal
  /v1/modules/{name}/install:
    parameters: [*name]
    get:
      operationId: getInstall
      summary: What a module's install is asked for
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/InstallForm" } } }
        default: *refusal
    patch:
      operationId: connect
      summary: Merge fields into a module's install
      requestBody:
        content: { application/json: { schema: { type: object, properties: { fields: *fields } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Install" } } }
        default: *refusal
  /v1/modules/{name}/install/probe:
    parameters: [*name]
    post:
      operationId: probeInstall
      summary: What the install is asked for, once the module is reached with these fields
      requestBody:
        content: { application/json: { schema: { type: object, properties: { fields: *fields } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/InstallForm" } } }
        default: *refusal
  /v1/modules/{name}/credential:
    parameters: [*name]
    get:
      operationId: getCredentialForm
      summary: What a connection is asked for
      parameters:
        - { name: credential, in: query, schema: *string }
        - { name: entry, in: query, schema: *string }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/CredentialForm" } } }
        default: *refusal
  /v1/credentials:
    get:
      operationId: listConnections
      summary: Every connection, without its values
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Connections" } } }
        default: *refusal
  /v1/credentials/{entry}:
    parameters: [*entry]
    put:
      operationId: addConnection
      summary: Add or replace a connection
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/NewConnection" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Connection" } } }
        default: *refusal
    patch:
      operationId: updateConnection
      summary: Change a connection
      requestBody:
        content: { application/json: { schema: { type: object, properties: { default: *boolean, fields: *fields } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Connection" } } }
        default: *refusal
    delete:
      operationId: deleteConnection
      summary: Delete a connection
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [remains], properties: { remains: *boolean } } } }
        default: *refusal
  /v1/sign-ins:
    post:
      operationId: beginSignIn
      summary: Begin an OAuth sign-in
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/SignInRequest" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [id, url], properties: { id: *string, url: *string } } } }
        default: *refusal
  /v1/sign-ins/{id}:
    parameters: [*id]
    post:
      operationId: finishSignIn
      summary: Finish one with its redirect's query
      requestBody:
        content: { application/json: { schema: { type: object, required: [query], properties: { query: *string } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Connection" } } }
        default: *refusal
  /v1/logs:
    get:
      operationId: getLogs
      summary: The latest lines of the log
      parameters:
        - { name: module, in: query, schema: *string }
        - { name: lines, in: query, schema: *integer }
        - { name: after, in: query, schema: *integer }
        - { name: wait, in: query, schema: *string }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/LogPage" } } }
        default: *refusal
  /v1/reload:
    post:
      operationId: reload
      summary: Apply what the files now say
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Reloaded" } } }
        default: *refusal
  /v1/shutdown:
    post:
      operationId: shutDown
      summary: Finish calls, stop the modules and exit
      responses:
        "202":
          description: Done
          content: { application/json: { schema: *object } }
        default: *refusal
  /v1/tickets:
    post:
      operationId: issueTicket
      summary: A ticket for a link to the dashboard
      requestBody:
        content: { application/json: { schema: { type: object, properties: { once: *boolean } } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [ticket], properties: { ticket: *string, expiresInSeconds: *integer } } } }
        default: *refusal
  /v1/tickets/redeem:
    post:
      operationId: redeemTicket
      summary: Trade a ticket for the API token
      security: [{ ticket: [] }]
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [token], properties: { token: *string } } } }
        default: *refusal
  /v1/openapi.json:
    get:
      operationId: getDescription
      summary: This description
      responses:
        "200":
          description: Done
          content: { application/json: { schema: *object } }
        default: *refusal
  /v1/metrics:
    get:
      operationId: getMetrics
      summary: Metrics, as OpenMetrics text
      responses:
        "200":
          description: Done
          content: { application/openmetrics-text: { schema: *string } }
        default: *refusal
  /metrics:
    get:
      operationId: scrape
      summary: The same, where Prometheus looks for them
      responses:
        "200":
          description: Done
          content: { application/openmetrics-text: { schema: *string } }
        default: *refusal
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the host answers
      security: []
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [ok], properties: { ok: *boolean } } } }
        default: *refusal
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether it should be sent traffic
      security: []
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, required: [ok], properties: { ok: *boolean } } } }
        default: *refusal
  /:
    get:
      operationId: getDashboard
      summary: The dashboard
      security: []
      responses:
        "200":
          description: Done
          content: { text/html: { schema: *string } }
        default: *refusal
  /assets/{name}:
    parameters: [*name]
    get:
      operationId: getAsset
      summary: One of the dashboard's files
      security: []
      responses:
        "200":
          description: Done
          content: { "*/*": { schema: {} } }
        default: *refusal
  /api/public/adapter/{name}/kv:
    parameters: [*name]
    post:
      operationId: doorKv
      summary: A module's own state
      security: [{ door: [] }]
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/KvRequest" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/KvAnswer" } } }
        default: *refusal
  /api/public/adapter/{name}/emit:
    parameters: [*name]
    post:
      operationId: doorEmit
      summary: Announce 1 to 1,000 events
      security: [{ door: [] }]
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Events" } } }
      responses:
        "202":
          description: Done
          content: { application/json: { schema: { type: object, required: [accepted], properties: { accepted: *integer } } } }
        default: *refusal
  /api/public/adapter/{name}/wake:
    parameters: [*name]
    post:
      operationId: doorWake
      summary: Wake the awaits on 1 to 1,000 keys
      security: [{ door: [] }]
      requestBody:
        content: { application/json: { schema: { type: object, required: [keys], properties: { keys: *strings } } } }
      responses:
        "202":
          description: Done
          content: { application/json: { schema: { type: object, required: [accepted], properties: { accepted: *integer } } } }
        default: *refusal
  /api/public/adapter/{name}/limits:
    parameters: [*name]
    post:
      operationId: doorLimits
      summary: Count one request, with the ticket of the call's `hostLimits`
      security: [{ ticket: [] }]
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/LimitsRequest" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/LimitsAnswer" } } }
        default: *refusal
  /api/public/adapter/{name}/models:
    parameters: [*name]
    post:
      operationId: doorModels
      summary: The params and result of the models slot's `models.call`
      security: [{ door: [] }]
      requestBody:
        content: { application/json: { schema: *object } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: *object } }
        default: *refusal
  /api/public/adapter/{name}/ocr:
    parameters: [*name]
    post:
      operationId: doorOcr
      summary: The params and result of the OCR slot's `ocr.read`
      security: [{ door: [] }]
      requestBody:
        content: { application/json: { schema: *object } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: *object } }
        default: *refusal
  /api/public/adapter/{name}/browser:
    parameters: [*name]
    post:
      operationId: doorBrowser
      summary: Call one of the browser slot's methods
      security: [{ door: [] }]
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Request" } } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        default: *refusal
  /api/public/webhook-sync/{provider}/{entry}:
    parameters: [*provider, *entry]
    post:
      operationId: webhook
      summary: A provider's signed delivery
      security: []
      requestBody:
        content: { application/json: { schema: {} } }
      responses:
        "200":
          description: Done
          content: { application/json: { schema: { type: object, properties: { ok: *boolean, eventsProcessed: *integer, duplicate: *boolean } } } }
        default: *refusal
    get:
      operationId: webhookHandshake
      summary: A provider's request to a module that checks its own
      security: []
      responses:
        "200":
          description: Done
          content: { "*/*": { schema: {} } }
        default: *refusal
  /api/files/blob/{token}:
    parameters: [*token]
    get:
      operationId: getBlob
      summary: The bytes behind a short-lived URL
      security: []
      responses:
        "200":
          description: Done
          content: { "*/*": { schema: {} } }
        default: *refusal

components:
  securitySchemes:
    apiToken: { type: http, scheme: bearer, description: "LF_API_TOKEN, else .lf/api-token." }
    door: { type: http, scheme: bearer, description: "The module's LF_HOST_TOKEN, or its secret." }
    ticket: { type: http, scheme: bearer, description: A ticket that lf has given out for this route. }
  responses:
    Refusal: { description: Refused, content: { application/json: { schema: { $ref: "#/components/schemas/Refusal" } } } }
  schemas:
    Refusal:
      type: object
      required: [error]
      properties:
        error: *string
        message: *string
        retryable: *boolean
        dispatched: *boolean
        retryAfter: { type: number }
        issues: { type: array, items: { type: object, required: [path, message], properties: { path: *string, message: *string } } }
    Request:
      type: object
      required: [method]
      properties:
        method: *string
        params: {}
        protocolVersion: { type: string, enum: ["2"] }
        cacheScopeId: *string
    Answer:
      type: object
      required: [ok]
      properties:
        ok: *boolean
        result: {}
        error: { $ref: "#/components/schemas/CallError" }
        retryAfter: { type: number }
        cost: { type: array, items: { $ref: "#/components/schemas/CostLine" } }
    CallError:
      type: object
      required: [code, message]
      properties:
        code: *string
        message: *string
        retryable: *boolean
        data: {}
        dispatched: { type: boolean, description: Whether the module may have seen a call whose failure lf found. }
    CostLine:
      type: object
      required: [microdollars]
      properties:
        microdollars: { type: number }
        label: *string
    Spend:
      type: object
      required: [microdollars, lines]
      properties:
        microdollars: *integer
        lines: { type: array, items: { $ref: "#/components/schemas/CostLine" } }
        warnings: *strings
    Status:
      type: object
      required: [pid, socket, url, modules]
      properties:
        pid: *integer
        socket: *string
        url: *string
        publicUrl: *string
        uptimeSeconds: *integer
        modules: { type: array, items: { $ref: "#/components/schemas/ModuleStatus" } }
        listens: { type: array, items: { $ref: "#/components/schemas/ListenStatus" } }
        webhooks: { type: array, items: { $ref: "#/components/schemas/WebhookStatus" } }
        schedules: { type: array, items: { $ref: "#/components/schemas/ScheduleStatus" } }
        droppedLogLines: *integer
    ModuleStatus:
      type: object
      required: [name, kind, state, pids, restarts]
      properties:
        name: *string
        kind: *kind
        state: { type: string, enum: [starting, ready, backoff, idle, stopping, stopped, failed] }
        pids: { type: array, items: *integer }
        restarts: *integer
        uptimeSeconds: *integer
        memoryBytes: *integer
        calls: *integer
        errors: *integer
        costMicrodollars: *integer
        lastExit: { type: object, required: [at, reason], properties: { at: *instant, reason: *string } }
        error: *string
    ListenStatus:
      type: object
      required: [name, delivery, pending, dead]
      properties:
        name: *string
        module: *string
        delivery: { type: string, enum: [pull, url, plugin, removed] }
        pending: *integer
        dead: *integer
        error: *string
    WebhookStatus:
      type: object
      required: [module, entry, url, state]
      properties:
        module: *string
        entry: *string
        url: *string
        state: { type: string, enum: [open, subscribing, subscribed, failed] }
        error: *string
    ScheduleStatus:
      type: object
      required: [module, kind, name]
      properties:
        module: *string
        kind: { type: string, enum: [poll, periodic, schedule] }
        name: *string
        lastRun: *instant
        error: *string
    Reloaded:
      type: object
      required: [added, changed, removed, failures, needsRestart]
      properties:
        added: *strings
        changed: *strings
        removed: *strings
        failures: *strings
        needsRestart: *strings
    LogPage:
      type: object
      required: [lines, next]
      properties:
        lines: { type: array, items: { $ref: "#/components/schemas/LogLine" } }
        next: *integer
    LogLine:
      type: object
      required: [seq, time, level, stream, message]
      properties:
        seq: *integer
        time: *instant
        level: { type: string, enum: [debug, info, warn, error] }
        module: *string
        stream: { type: string, enum: [stdout, stderr, lf] }
        message: *string
    KvRequest:
      type: object
      required: [op]
      properties:
        op: { type: string, enum: [get, set, delete, list, compareAndSet] }
        key: *string
        value: {}
        expected: { description: "Left out, the key must be unset." }
        prefix: *string
        after: *string
        limit: *integer
    KvAnswer:
      type: object
      properties:
        found: *boolean
        value: {}
        deleted: *boolean
        entries: { type: array, items: { type: object, required: [key, value], properties: { key: *string, value: {} } } }
        next: *string
        wrote: *boolean
    Catalog:
      type: object
      required: [module, kind, types, plugins, events, actions, triggers]
      properties:
        module: *string
        kind: *kind
        displayName: *string
        description: *string
        types: { type: array, items: { $ref: "#/components/schemas/CatalogType" } }
        plugins: { type: array, items: { $ref: "#/components/schemas/CatalogPlugin" } }
        events: *strings
        actions: { type: array, items: { $ref: "#/components/schemas/CatalogAction" } }
        triggers: { type: array, items: { $ref: "#/components/schemas/CatalogTrigger" } }
    CatalogType:
      type: object
      required: [typeId, displayName, fields, edges]
      properties:
        typeId: *string
        displayName: *string
        description: *string
        readable: *boolean
        writable: *boolean
        fires: *boolean
        deletable: *boolean
        fields: { type: array, items: *object }
        edges: { type: array, items: *object }
    CatalogPlugin:
      type: object
      required: [name, camelName, package, spec]
      properties:
        name: *string
        camelName: *string
        package: *string
        spec: *object
    CatalogAction:
      type: object
      required: [name, effects, idempotency, input, output]
      properties:
        name: *string
        effects: { type: string, enum: [read, write] }
        idempotency: { type: string, enum: [inherent, keyed, none] }
        input: { type: array, items: { $ref: "#/components/schemas/CatalogField" } }
        output: { type: array, items: { $ref: "#/components/schemas/CatalogField" } }
    CatalogTrigger:
      type: object
      required: [name, kind, input, output, correlateOn]
      properties:
        name: *string
        kind: { type: string, enum: [external, poll, schedule] }
        input: { type: array, items: { $ref: "#/components/schemas/CatalogField" } }
        output: { type: array, items: { $ref: "#/components/schemas/CatalogField" } }
        correlateOn: *strings
    CatalogField:
      type: object
      required: [name, type, required]
      properties:
        name: *string
        type: *string
        required: *boolean
        default: {}
        description: *string
    Write:
      type: object
      required: [recordType, fields]
      properties:
        recordType: *string
        fields: *object
        match: *strings
        parentLinks: { type: array, items: *object }
        resources: { type: array, items: *object }
        listen: *string
    Written:
      type: object
      required: [outcome, record]
      properties:
        outcome: { type: string, enum: [created, updated] }
        record: *object
        warnings: *strings
    ActionRequest:
      type: object
      properties:
        input: *object
        using: *string
        idempotencyKey: *string
        dryRun: *boolean
        timeout: *duration
        run: *string
        step: *string
    ActionOutcome:
      type: object
      required: [status, attempts]
      properties:
        status: { type: string, enum: [success, failure, ambiguous, suppressed] }
        output: {}
        code: *string
        class: { type: string, enum: [retryable, fatal, unknown] }
        message: *string
        details: {}
        idempotencyKey: *string
        attempts: *integer
    FileRef:
      type: object
      properties:
        __brand: { type: string, enum: [FileRef] }
        name: *string
        contentType: *string
        size: { type: number }
        url: *string
        source: *object
    Events:
      type: object
      required: [events]
      properties:
        events: { type: array, items: { $ref: "#/components/schemas/Event" } }
    Event:
      type: object
      properties:
        payload: {}
        eventType: *string
        tag: *string
        externalId: *string
        recordType: *string
        changeType: *string
        occurredAt: *string
        idempotencyKey: *string
    Receipts:
      type: object
      required: [receipts]
      properties:
        receipts: { type: array, items: { $ref: "#/components/schemas/Receipt" } }
        next: { type: integer, description: In a list. }
    Receipt:
      type: object
      required: [id, listen, module, receivedAt, attempts, event]
      properties:
        id: *string
        listen: *string
        module: *string
        type: *string
        receivedAt: *instant
        attempts: *integer
        event: { $ref: "#/components/schemas/Event" }
        claim: *string
        state: *receipt-state
        error: *string
    AwaitRequest:
      type: object
      required: [module]
      properties:
        module: *string
        using: *string
        recordId: *string
        edge: *string
        recordType: *string
        headData: {}
        where: *object
        trigger: *string
        match: *object
        timeout: *duration
    Await:
      type: object
      required: [id, status]
      properties:
        id: *string
        status: { type: string, enum: [pending, landed, empty, timed_out, cancelled, failed] }
        landing: *object
        error: *string
    Question:
      type: object
      required: [name, secret, optional]
      properties:
        name: *string
        label: *string
        secret: *boolean
        optional: *boolean
        source: *source
    InstallForm:
      type: object
      required: [fields]
      properties:
        fields: { type: array, items: { $ref: "#/components/schemas/Question" } }
        unread: *string
    Install:
      type: object
      required: [fields, shadowed]
      properties:
        fields: *strings
        shadowed: *strings
        webhookSecret: *string
    CredentialForm:
      type: object
      required: [entry, exists, credential, kind, fields]
      properties:
        entry: *string
        exists: *boolean
        credential: *string
        kind: *string
        fields: { type: array, items: { $ref: "#/components/schemas/Question" } }
    NewConnection:
      type: object
      required: [module]
      properties:
        module: *string
        credential: *string
        default: *boolean
        fields: *fields
    SignInRequest:
      type: object
      required: [entry, connection, redirectUri]
      properties:
        entry: *string
        connection: { $ref: "#/components/schemas/NewConnection" }
        redirectUri: *string
    Connections:
      type: object
      required: [connections]
      properties:
        connections: { type: array, items: { $ref: "#/components/schemas/Connection" } }
    Connection:
      type: object
      required: [name, module, default, source, health, fields]
      properties:
        name: *string
        module: *string
        credential: { type: [string, "null"] }
        default: *boolean
        source: *source
        health: { type: string, enum: [ok, expired, refused] }
        expiresAt: { type: [string, "null"] }
        fields: *strings
    LimitsRequest:
      type: object
      required: [op]
      properties:
        op: { type: string, enum: [acquire, release, throttle] }
        permit: *string
        retryAfterMs: { type: number }
    LimitsAnswer:
      type: object
      properties:
        outcome: { type: string, enum: [granted, wait] }
        permit: *string
        retryAfterMs: { type: number }
