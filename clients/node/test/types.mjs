// Never run: `tsc` checks that these uses compile, and that each marked mistake does not.

import { createReadStream, createWriteStream } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { CallError, Client, verify } from "@lf/client";

const lf = await Client.discover();
const crm = lf.module("crm", { using: "alice", timeout: "5s" });

const { record } = await crm.write({ recordType: "Company", fields: { Name: "Vireo" } });
for await (const company of crm.list("Company")) crm.related(company.position, "Comments");
await crm.kv.update("count", (count = 0) => count + 1);

const ref = await lf.files.upload(createReadStream("deck.pdf"), { name: "deck.pdf" });
await pipeline(await lf.files.open(ref), createWriteStream("copy.pdf"));

const outcome = await lf.action("crm.create_company", { name: "Vireo" });
if (outcome.status === "success") console.log(outcome.output.id);
// @ts-expect-error Only a success has an output.
console.log(outcome.output);

await lf.awaits.create({ module: "crm", recordId: record.externalId, edge: "Comments" });
// @ts-expect-error An await on a record needs an edge.
await lf.awaits.create({ module: "crm", recordId: record.externalId });

await lf.listen("welcome").consume((receipt, { signal }) => fetch(receipt.id, { signal }));
// @ts-expect-error The option is `concurrency`.
await lf.listen("welcome").consume(() => {}, { parallel: 2 });

createServer(async (request) => verify("whsec_", request.headers, await buffer(request)).id);
verify("whsec_", new Headers(), "");

await crm.call("describe").catch((error) => error instanceof CallError && error.outcomeUnknown);
