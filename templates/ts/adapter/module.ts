// An adapter with one record type, kept in ctx.kv. Replace ctx.kv with calls to your own system.

import {
  defineModule,
  type FieldDescriptor,
  type Fields,
  type Identity,
  ModuleError,
} from "@lf/kit";

const ADAPTER = "my_module";
const TYPE = "Note";
const FIELDS = ["Title", "Body"];
const PREFIX = "note/";

type Note = Record<string, string | null>;

export default defineModule({
  adapterType: ADAPTER,
  methods: {
    listEntryPoints: () => [{ typeId: TYPE, displayName: TYPE, readable: true, writable: true }],

    describe({ typeId }) {
      if (typeId !== TYPE) return null;
      const fields = FIELDS.map(
        (name): FieldDescriptor => ({
          fieldId: name,
          displayName: name,
          kind: "string",
          writable: true,
          required: false,
        }),
      );
      return { typeId: TYPE, displayName: TYPE, fields, references: [], deletable: true };
    },

    // Nothing ever matches, so every write creates a record.
    resolveEntity: () => ({ candidates: [] }),

    async createRecord({ recordType, fields }, ctx) {
      check(recordType, fields);
      const id = String(await ctx.kv.update<number>("last-id", (last = 0) => last + 1));
      await ctx.kv.set(PREFIX + id, fields);
      return { adapterType: ADAPTER, externalId: id, data: fields };
    },

    async updateRecord({ recordType, externalId, fields }, ctx) {
      check(recordType, fields);
      // Retry if another call wrote in between.
      for (;;) {
        const old = await ctx.kv.get<Note>(PREFIX + externalId);
        if (old === undefined) return { notFound: true };
        const data = { ...old, ...fields };
        if (await ctx.kv.compareAndSet(PREFIX + externalId, old, data)) {
          return { adapterType: ADAPTER, externalId, data };
        }
      }
    },

    async deleteRecord({ recordType, externalId }, ctx) {
      check(recordType, {});
      await ctx.kv.delete(PREFIX + externalId);
      return {};
    },

    async readRecord({ recordType, externalId }, ctx) {
      check(recordType, {});
      return (await ctx.kv.get<Note>(PREFIX + externalId)) ?? null;
    },

    async getFieldValue({ position: { identity }, fieldId }, ctx) {
      const note = identity.recordId
        ? await ctx.kv.get<Note>(PREFIX + identity.recordId)
        : identity.data;
      return FIELDS.includes(fieldId) ? (note?.[fieldId] ?? null) : null;
    },

    // An edge named after a type lists that type's records.
    async getRelated({ fieldId }, ctx) {
      if (fieldId !== TYPE) return [];
      return (await ctx.kv.list<Note>(PREFIX)).map(({ key, value }) => {
        const identity: Identity = {
          kind: "stable",
          recordId: key.slice(PREFIX.length),
          data: value,
        };
        return { position: { adapterType: ADAPTER, recordType: TYPE, identity } };
      });
    },
  },
});

function check(recordType: string, fields: Fields): void {
  if (recordType !== TYPE) throw ModuleError.badRequest("recordType", `expected ${TYPE}`);
  for (const [name, value] of Object.entries(fields)) {
    if (!FIELDS.includes(name)) {
      throw ModuleError.badRequest(`fields.${name}`, `no such field; use ${FIELDS.join(", ")}`);
    }
    if (value !== null && typeof value !== "string") {
      throw ModuleError.badRequest(`fields.${name}`, "expected a string");
    }
  }
}
