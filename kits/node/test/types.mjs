// Read by `tsc`, never run: the types accept what is right and refuse what is marked.

import { defineModule } from "@lf/kit";
import { testModule } from "@lf/kit/testing";

defineModule({
  adapterType: "crm",
  // @ts-expect-error: no such scope
  limits: [{ scope: "user", concurrent: 1 }],
  // @ts-expect-error: no such kind
  credentials: [{ name: "key", kind: "basic" }],
  methods: {
    async describe({ typeId }, ctx) {
      await ctx.kv.update(typeId, (count = 0) => count + 1);
      return { typeId, displayName: typeId, references: [], fields: [] };
    },
    async resolveAwait({ recordId }) {
      return { status: "pending", correlationKey: recordId };
    },
    async runPeriodic({ name }, ctx) {
      // @ts-expect-error: a name is a string
      ctx.log(name.toFixed());
    },
    // @ts-expect-error: a record needs its id
    createRecord: () => ({ adapterType: "crm" }),
    // @ts-expect-error: a credential's values are strings
    refreshCredential: () => ({ fields: { expires_at: 3600 } }),
    rotate(_, ctx) {
      ctx.updateCredential({ access_token: "a", refresh_token: undefined });
      // @ts-expect-error: a charge needs its label
      ctx.charge(1500);
    },
    ensureEventSubscription: ({ events, current }) => ({
      externalId: events.concat(current?.events ?? []).join(),
    }),
    listEntryPoints: () => [
      { typeId: "Deal", displayName: "Deal", listenable: true, delivery: "polled" },
    ],
    poll: ({ edge, cursor, checkpoint }) =>
      edge ? { arrivals: [], cursor } : { events: [], checkpoint },
    preprocessInbound: ({ raw }) => ({
      arrivals: [{ edge: "Deal", identity: raw.id, landing: { fields: raw } }],
    }),
    async report(_, ctx) {
      await ctx.arrive([{ edge: "Notes", key: "deal:1", gone: true }], "acme");
      // @ts-expect-error: an arrival needs its identity
      await ctx.arrive([{ edge: "Deal", landing: { fields: {} } }]);
    },
    ownMethod: ({ url }, ctx) => ctx.fetch(url).then((response) => response.status),
  },
});

const tested = await testModule({ adapterType: "crm" }, { provider: () => Response.json({}) });
await tested.call("getRelated", { fieldId: "Deal" });
await tested.call("ownMethod", { url: tested.providerUrl });
// @ts-expect-error: no such param
await tested.call("describe", { type: "Deal" });
