// Changes things behind the page, and makes its requests fail or come late.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { api, call, lf } from "./host.mjs";
import { button, hasFocus, page, see, seeNo, tabTo, withDashboard } from "./page.mjs";

async function kill(error) {
  const [{ claim, id }] = (await api("listens/welcome/claim", { max: 1, waitMs: 30_000 })).receipts;
  await api("listens/welcome/nack", { claims: [claim], error });
  return id;
}

async function deadReceipts() {
  await lf('call acme_crm createRecord {"recordType":"Company","fields":{"Name":"Larch"}}');
  const id = await kill("first reason");
  await see("#receipt-table tr", "first reason");
  await tabTo(`Show ${id}`);
  await page.keyboard.press("Enter");
  // The page is kept from seeing the receipt while it is pending.
  await page.route("**/v1/modules", (route) => route.abort());
  await page.route("**/v1/events?*", (route) => route.abort());
  await see("#receipt-table.old");
  await api(`events/${id}/replay`, {});
  await kill("second reason");
  await page.unroute("**/v1/modules");
  await page.unroute("**/v1/events?*");
  await see("#receipt-table .note.bad", "second reason");
  assert.doesNotMatch(await page.innerText("#receipt-table"), /first reason/);
  assert(await hasFocus(button(`Hide ${id}`)));

  // A button that goes away leaves the focus where it was in the page.
  await tabTo("Replay dead welcome");
  await page.keyboard.press("Enter");
  await seeNo("#listen-table button", "Replay dead");
  assert(
    await page.locator("#listen-table").evaluate((node) => node.contains(document.activeElement)),
  );
  await kill("third reason");
  await tabTo(`Discard ${id}`);
  await page.keyboard.press("Enter");
  await seeNo("#receipt-table tr", "third reason");
  assert(await page.locator("#listens").evaluate((node) => node.contains(document.activeElement)));
}

async function state() {
  await lf('kv set shop signing-key "whsec_hush"');
  await page.selectOption("#kv-module", "shop");
  await see("#kv-table tr", "signing-key");
  assert.doesNotMatch(await page.content(), /whsec_hush/);
  await button("Show signing-key").click();
  await see("#kv-table", "whsec_hush");

  const json = { error: "store_failed", message: "the store is busy" };
  await page.route("**/text/kv", (route) => route.fulfill({ status: 503, json }));
  await page.selectOption("#kv-module", "text");
  await see("#state .fault", "the store is busy");
  assert.equal((await page.innerText("#kv-table")).trim(), "");

  // A request that is overtaken is cancelled, so its answer cannot come late.
  await page.route("**/acme_crm/kv", () => {});
  await Promise.all([
    page.waitForRequest("**/acme_crm/kv"),
    page.selectOption("#kv-module", "acme_crm"),
  ]);
  await Promise.all([
    page.waitForEvent("requestfailed", (request) => request.url().endsWith("acme_crm/kv")),
    page.selectOption("#kv-module", "shop"),
  ]);
  await see("#kv-table tr", "signing-key");
  assert.doesNotMatch(await page.content(), /whsec_hush|the store is busy/);
}

async function catalog() {
  const offers = (hasText) =>
    page.locator("#call-choice option", { hasText }).first().waitFor({ state: "attached" });
  await page.selectOption("#call-module", "acme_crm");
  await offers("createRecord Company");
  await page.fill("#call-body", "edited");
  await page.focus("#call-choice");
  writeFileSync("lf.yaml", "listen: 127.0.0.1:0");
  writeFileSync(
    "externals/acme_crm/lf-external.yaml",
    "{name: acme_crm, kind: plugin, module: '@lf/text'}",
  );
  await lf("reload");
  await offers("slugify");
  assert.doesNotMatch(await page.innerText("#call-choice"), /createRecord/);
  assert.equal(await page.inputValue("#call-body"), "edited");
  assert(await hasFocus(page.locator("#call-choice")));
}

/** The plot must agree with the host's own record of the call. */
async function latency() {
  await call("shop", { steps: ["pause=6000"] });
  await page.selectOption("#traffic-module", "shop");
  await see("#plot-latency span.first", /p50 [\d.]+ s/);
  const shown = Number((await page.innerText("#plot-latency span.first")).split(" ")[1]);
  const { calls } = await api("calls?module=shop");
  const took = calls.find(({ method }) => method === "echo").timings.totalMs / 1000;
  assert(took >= 6 && Math.abs(shown - took) < 0.1, `${shown} s is shown for ${took} s`);
}

await withDashboard(async () => {
  await latency();
  await deadReceipts();
  await state();
  await catalog();
});
