manifest: 1
connector: acme_crm
version: 1.0.0
auth: { type: none }

schemas:
  company:
    additionalProperties: true
    properties:
      id: { type: string, required: true }
      name: { type: string, required: true }

actions:
  get_company:
    effects: read
    idempotency: inherent
    deterministic: false
    validated_output: true
    input:
      id: { type: string, required: true, description: "Such as company-1" }
    output: { $ref: "#/schemas/company" }
    errors:
      not_found: { class: fatal }
    retry: { attempts: 3, backoff: exponential, initial: 100ms, max: 1s }

  create_company:
    effects: write
    idempotency: keyed
    idempotency_input: request_id
    deterministic: false
    validated_output: true
    input:
      request_id: { type: string, required: true, max: 200 }
      name: { type: string, required: true, min: 1 }
    output: { $ref: "#/schemas/company" }
    retry: { attempts: 3, backoff: exponential, initial: 100ms, max: 1s }

  add_comment:
    effects: write
    idempotency: none
    deterministic: false
    validated_output: true
    input:
      company: { type: string, required: true, description: "The company's id" }
      text: { type: string, required: true, min: 1 }
    output:
      id: { type: string, required: true }
    errors:
      not_found: { class: fatal }

triggers:
  company_created:
    kind: external
    binds: company
    delivery_id: event_id
    correlate_on: [id, name]
    output:
      event_id: { type: string, required: true }
      id: { type: string, required: true }
      name: { type: string, required: true }
