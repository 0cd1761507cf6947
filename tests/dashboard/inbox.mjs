// Delivers to a webhook whose module fails, and deals with the deliveries in the page.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { api, request } from "./host.mjs";
import { assertFits, button, markup, page, see, seeNo, withDashboard } from "./page.mjs";

function deliver(key, body) {
  const signature = createHmac("sha256", key).update(body).digest("hex");
  const headers = { "content-type": "application/json", "x-listen-fire-signature": signature };
  return request("/api/public/webhook-sync/store/app", { method: "POST", headers, body });
}

await withDashboard(async () => {
  await deliver("signing-key", `{"note":"é ${markup}","n":12345678901234567890123}`);
  for (const body of ["2", "3"]) await deliver("signing-key", body);
  await deliver("another key", "4");
  const [first, second] = (await api("webhooks")).deliveries.map(({ id }) => id);

  await see("#webhook-table tr", /shop\/appopen03.*webhook-sync\/store\/app/);
  await see("#refusal-table tr", "shop/appsignature_invalid1");
  await see("#delivery-table tr", /refused.*signature_invalid/);
  await see("#delivery-table tr", /dead.*cannot read it/);
  assert.doesNotMatch(await page.innerText("#webhooks"), /12345/);
  await button(`Show ${first}`).click();
  await see("#delivery-body", `"note": "é ${markup}", "n": 12345678901234567890123`);
  await assertFits();

  await page.selectOption("#inbox-state", "dead");
  await button(`Discard ${second}`).click();
  await see("#notice", "Discarded 1 delivery");
  await seeNo("#delivery-table tr", "refused");
  // This is where the test's rogue finds its answers.
  writeFileSync(
    "../rogues/shop.preprocessInbound",
    '{"ok":true,"result":{"events":[{"payload":1}]}}',
  );
  await button(`Replay ${first}`).click();
  await see("#listen-table tr", "allshoppull10");
  await button("Replay module's dead shop/app").click();
  await see("#listen-table tr", "allshoppull20");
  await see("#delivery-table .none", "No deliveries");
});
