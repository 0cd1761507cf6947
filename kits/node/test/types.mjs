// Read by `tsc`, never run: the types accept what is right and refuse what is marked.

import { defineModule } from "@lf/kit";

defineModule({
  adapterType: "crm",
  // @ts-expect-error: no such scope
  limits: [{ scope: "user", concurrent: 1 }],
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
    ownMethod: ({ url }, ctx) => ctx.fetch(url).then((response) => response.status),
  },
});
