// Uses the dashboard in Chromium, by keyboard. tests/it/dashboard.rs gives it a host.

import assert from "node:assert/strict";
import { browser, page } from "./chromium.mjs";

const [link, token, markup] = process.argv.slice(2);
const { origin } = new URL(link);

const [requests, pageErrors] = [[], []];
page.on("request", (request) => requests.push(request.url().split("#")[0]));
page.on("pageerror", (error) => pageErrors.push(error.message));
page.on("console", (line) => /Policy|Trusted/.test(line.text()) && pageErrors.push(line.text()));

async function api(route, body) {
  const headers = { authorization: `Bearer ${token}` };
  const answer = await fetch(`${origin}/v1/${route}`, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
  });
  return answer.json();
}
const waitForText = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const hasFocus = (locator) => locator.evaluate((node) => node === document.activeElement);
async function tabTo(name) {
  const target = page.getByRole("button", { name, exact: true });
  await target.waitFor();
  for (let presses = 0; !(await hasFocus(target)); presses++) {
    assert(presses < 60, `Tab never reaches ${name}`);
    await page.keyboard.press("Tab");
  }
  return target;
}

try {
  await page.goto(link);
  await waitForText("#module-rows tr", /acme_crm.*ready.*MiB/);
  assert.equal(page.url(), `${origin}/`);

  const restart = await tabTo("Restart text");
  await page.keyboard.press("Enter");
  await waitForText("#module-rows tr", /^textready1/);
  assert(await hasFocus(restart), "a refresh took the focus");
  await page.locator("#log-lines div", { hasText: "text ready" }).nth(1).waitFor();
  await waitForText("#log-lines div", `shop ${markup}`);
  await tabTo("Restart worker");
  await page.keyboard.press("Enter");
  await waitForText("#module-rows tr", /^workerready1/);

  await page.selectOption("#call-choice", "createRecord Company");
  const request = JSON.parse(await page.inputValue("#call-body"));
  assert.deepEqual(request.params, { recordType: "Company", fields: { Name: "" } });
  request.params.fields.Name = markup;
  await page.fill("#call-body", JSON.stringify(request));
  await page.keyboard.press("Control+Enter");
  await waitForText("#call-answer", markup);
  // This request has no `position`, so it succeeds only if the host fills it in.
  await page.selectOption("#call-choice", "getRelated Company");
  await page.focus("#call-body");
  await page.keyboard.press("Control+Enter");
  await waitForText("#call-answer", "recordId");
  await page.selectOption("#call-choice", "acme_crm.get_company");
  await tabTo("Send");
  await page.keyboard.press("Space");
  await waitForText("#call-answer", "not_found");

  await waitForText("#listen-rows tr", "welcomeacme_crmpull10");
  const [{ claim, id }] = (await api("listens/welcome/claim", {})).receipts;
  await api("listens/welcome/nack", { claims: [claim], error: markup });
  await waitForText("#dead summary", markup);
  await tabTo(`Replay ${id}`);
  await page.keyboard.press("Enter");
  await waitForText("#notice", "Replayed 1 receipt");
  await waitForText("#listen-rows tr", "welcomeacme_crmpull10");

  await page.selectOption("#kv-module", "shop");
  await waitForText("#kv-rows tr", `${markup}12345678901234567890123`);

  await page.selectOption("#traffic-module", "shop");
  await api("modules/shop", { method: "echo" });
  for (const plot of ["calls", "latency", "waits"])
    await waitForText(`#plot-${plot} small`, /^[\d.]+(\/s| m?s)$/);

  const backgrounds = [];
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    backgrounds.push(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.notEqual(backgrounds[0], backgrounds[1]);
  assert.equal(await page.locator("img").count(), 0);

  await tabTo("Sign out");
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await page.getByLabel("API token").fill("wrong");
  await page.keyboard.press("Enter");
  await waitForText("#notice", "did not take that token");
  await page.getByLabel("API token").fill(token);
  await page.keyboard.press("Enter");
  await waitForText("#module-rows tr", "acme_crm");

  const secrets = [token, link.split("=")[1]];
  for (const url of requests) {
    assert.match(url.replace(origin, ""), /^\/($|assets\/|v1\/)/);
    assert(!secrets.some((secret) => url.includes(secret)), url);
  }
  assert.deepEqual(pageErrors, []);
} finally {
  await browser.close();
}
