// Gives each new company in the CRM the address of its page.

import { Client } from "@lf/client";
import { typed, type WelcomeReceipt } from "./lf-types.js";

const lf = typed(await Client.discover());
const crm = lf.module("acme_crm");

/** A receipt may come twice, so this does only what is safe to repeat. */
async function welcome({ event }: WelcomeReceipt): Promise<void> {
  const { externalId, payload } = event;
  if (!externalId || !payload.Name) throw new Error("the event names no company");
  const slug = await lf.module("text").plugin("slugify", { text: payload.Name });
  const fields = { Description: `See /companies/${slug.text}` };
  await crm.call("updateRecord", { recordType: "Company", externalId, fields });
  console.log(`welcomed ${payload.Name}`);
}

// With `match`, a second start finds this record and makes no other.
const { outcome, record } = await crm.write({
  recordType: "Company",
  fields: { Name: "Vireo Robotics" },
  match: ["Name"],
});
console.log(`${outcome} ${record.externalId}`);

// `lf down` sends SIGTERM. The loop then returns once its handlers are done.
const stop = new AbortController();
process.once("SIGTERM", () => stop.abort());
console.log("waiting for companies");
await lf.listen("welcome").consume(welcome, { signal: stop.signal, concurrency: 4 });
console.log("stopped");
