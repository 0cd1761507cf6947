// Uses the dashboard by keyboard.

import assert from "node:assert/strict";
import { api, origin, token } from "./host.mjs";
import { hasFocus, markup, page, see, tabTo, withDashboard } from "./page.mjs";

const requests = [];
page.on("request", (request) => requests.push(request.url().split("#")[0]));

await withDashboard(async (link) => {
  await see("#module-table tr", /acme_crm.*ready.*MiB/);
  assert.equal(page.url(), `${origin}/`);

  const restart = await tabTo("Restart text");
  await page.keyboard.press("Enter");
  await see("#module-table tr", /^textready1/);
  assert(await hasFocus(restart), "a refresh took the focus");
  await page.locator("#log-lines div", { hasText: "text ready" }).nth(1).waitFor();
  await see("#log-lines div", `shop ${markup}`);
  await tabTo("Restart worker");
  await page.keyboard.press("Enter");
  await see("#process-table tr", /^workerready1/);

  await page.selectOption("#call-choice", "createRecord Company");
  const request = JSON.parse(await page.inputValue("#call-body"));
  assert.deepEqual(request.params, { recordType: "Company", fields: { Name: "" } });
  request.params.fields.Name = markup;
  await page.fill("#call-body", JSON.stringify(request));
  await page.keyboard.press("Control+Enter");
  await see("#call-answer", markup);
  // This request has no `position`, so it succeeds only if the host fills it in.
  await page.selectOption("#call-choice", "getRelated Company");
  await page.focus("#call-body");
  await page.keyboard.press("Control+Enter");
  await see("#call-answer", "recordId");
  await page.selectOption("#call-choice", "acme_crm.get_company");
  await tabTo("Send");
  await page.keyboard.press("Space");
  await see("#call-answer", "not_found");

  await see("#listen-table tr", "welcomeacme_crmpull10");
  const [{ claim, id }] = (await api("listens/welcome/claim", {})).receipts;
  await api("listens/welcome/nack", { claims: [claim], error: markup });
  await see("#receipt-table tr", markup);
  await tabTo(`Replay ${id}`);
  await page.keyboard.press("Enter");
  await see("#notice", "Replayed 1 receipt");
  await see("#listen-table tr", "welcomeacme_crmpull10");

  await page.selectOption("#kv-module", "shop");
  await tabTo(`Show ${markup}`);
  await page.keyboard.press("Enter");
  await see("#kv-table .note", "12345678901234567890123");

  await page.selectOption("#traffic-module", "shop");
  await api("modules/shop", { method: "echo" });
  for (const plot of ["calls", "latency", "waits"])
    await see(`#plot-${plot} small`, /^[\d.]+(\/s| m?s)$/);

  const backgrounds = [];
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    backgrounds.push(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.notEqual(backgrounds[0], backgrounds[1]);
  assert.equal(await page.locator("img").count(), 0);

  await tabTo("Sign out");
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await page.getByLabel("API token").fill(token);
  await page.keyboard.press("Enter");
  await see("#module-table tr", "acme_crm");

  const secrets = [token, link.split("=")[1]];
  for (const url of requests) {
    assert.match(url.replace(origin, ""), /^\/($|assets\/|v1\/)/);
    assert(!secrets.some((secret) => url.includes(secret)), url);
  }
});
