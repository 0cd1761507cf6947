manifest: 1
connector: till
version: 1.0.0
auth: { type: none }
schemas:
  item:
    properties:
      count: { type: int, required: true }
      parts: { type: "list[item]" }
  custom: { defined_by: connection }
actions:
  ring:
    effects: write
    idempotency: none
    deterministic: false
    validated_output: true
    input:
      items: { type: "map[string, item]", required: true }
      pay: { type: string, enum: [cash, card], required: true, default: cash }
      custom: { $ref: "#/schemas/custom" }
    output: { total: { type: number, required: true } }
  open: { effects: read, idempotency: inherent, deterministic: false, validated_output: true }
