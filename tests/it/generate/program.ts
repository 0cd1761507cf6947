// Each line that ends in `wrong` must fail tsc, and no other line may.

import { Client } from "@lf/client";
import { type ShopOrderInput2, typed } from "./lf-types.js";

const lf = typed(await Client.discover());
const [crm, shop, text] = [lf.module("acme_crm"), lf.module("shop"), lf.module("text")];

const fields = { Name: "Vireo", Description: null };
const { record } = await crm.write({ recordType: "Company", fields, match: ["Name"] });
const { externalId } = record;
await crm.call("updateRecord", { recordType: "Company", externalId, fields: { Description: "Bots" } });
const name: string | undefined = (await crm.read("Company", externalId))?.Name;
const words: number | undefined = (await text.plugin("wordCount", { text: "a b" })).data?.value;
const made = await lf.action("acme_crm.add_comment", { company: externalId, text: "Hi" });
const comment: string = made.status === "success" ? made.output.id : made.status;
for await (const company of crm.list("Company")) {
  for await (const found of crm.related(company.position, "Comments")) {
    const [receipt] = await lf.listen("welcome").claim({ waitMs: 30_000 });
    console.log(name, words, comment, found.fields.Text, receipt.event.payload.Name);
  }
}

export async function neverRun() {
  const order: ShopOrderInput2 = { Title: "Tea", Tags: ['it\'s "paid"'], "Größe 📦": 1, class: [] };
  await shop.write({ recordType: "Order", fields: { ...order, 'say "hi"\n\\ ${x} */': "today" } });
  await shop.write({ recordType: "Order", fields: { Title: "Tea", Tags: ["new"], Gift: null } });
  await shop.write({ recordType: "Place", fields: { Any: 1 }, match: ["Any"] });
  (await shop.read("会社", "1"))?.Any;
  (await shop.read("Order", "1"))?.Last?.Count?.toFixed();
  await shop.plugin("ping");
  await shop.plugin("class", { from: 1, any: [] });
  await shop.call("listEntryPoints");
  await lf.listen("customers").consume((receipt) => receipt.event?.payload.any);
  await shop.kv.get("key");
  await lf.action("till.open");
  await lf.action("till.ring", { items: { a: { count: 1, parts: [] } }, custom: { b: 1 } }, { run: "r" });
  await lf.listen("lines").consume(({ arrival }) => arrival.landing.fields.Count?.toFixed());
  await lf.listen("2-triggered").consume(({ event }) => event.payload.name.trim());
  await lf.listen("all").consume(({ event }) => event.eventType === "order.paid" && event.payload.Title);

  lf.module("acme_cmr"); // wrong
  lf.listen("welcom"); // wrong
  crm.read("Compnay", "1"); // wrong
  crm.list("Comment"); // wrong
  crm.related({ recordType: "Company", identity: { kind: "unstable" } }, "Coments"); // wrong
  crm.write({ recordType: "Compnay", fields }); // wrong
  crm.write({ recordType: "Company", fields: { Name: "a", Descripton: "b" } }); // wrong
  const misspelt = { ...fields, Dek: null };
  crm.write({ recordType: "Company", fields: misspelt }); // wrong
  crm.write({ recordType: "Company", fields: { Description: "b" } }); // wrong
  crm.write({ recordType: "Company", fields: { Name: 7 } }); // wrong
  crm.write({ recordType: "Company", fields: { Text: "of a comment" } }); // wrong
  crm.write({ recordType: "Company", fields, match: ["Nmae"] }); // wrong
  crm.call("createRecord", { recordType: "Company", fields: { Name: "a", Dek: {} } }); // wrong
  crm.call("updateRecord", { recordType: "Company", externalId, fields: { Nmae: "a" } }); // wrong
  crm.call("creatRecord", {}); // wrong
  crm.plugin("slugify", { text: "a" }); // wrong
  shop.call("deleteRecord", { recordType: "Order", externalId }); // wrong
  shop.write({ recordType: "Line", fields: { Count: 1 } }); // wrong
  shop.write({ recordType: "Order", fields: { Title: "a", Id: "read-only" } }); // wrong
  shop.write({ recordType: "Order", fields: { Title: "a", Tags: ["old"] } }); // wrong
  shop.write({ recordType: "Order", fields: { Title: "a", constructor: 1 } }); // wrong
  shop.plugin("ping", { loud: true }); // wrong
  text.plugin("slugfy", { text: "a" }); // wrong
  text.plugin("slugify"); // wrong
  text.plugin("slugify", { text: 1 }); // wrong
  text.plugin("text-file", { text: "a", asci: true }); // wrong
  lf.action("acme_crm.add_coment", { company: "a", text: "b" }); // wrong
  lf.action("acme_crm.add_comment", { company: "a" }); // wrong
  lf.action("till.ring", { items: { a: { count: "1" } } }); // wrong
  lf.action("till.ring", { items: {}, pay: "cheque" }); // wrong
  record.data?.Nmae; // wrong
  (await crm.read("Company", "1"))?.Name.toFixed(); // wrong
  (await text.plugin("wordCount", { text: "a" })).data?.value?.trim(); // wrong
  made.status === "success" && made.output.idd; // wrong
  lf.listen("welcome").consume(({ event }) => event.payload.Nmae); // wrong
  lf.listen("lines").consume(({ arrival }) => arrival.landing.fields.Title); // wrong
  lf.listen("2-triggered").consume(({ event }) => event.payload.Name); // wrong
}
