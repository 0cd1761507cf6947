// Follows, filters and inspects calls.

import assert from "node:assert/strict";
import { api, call, run } from "./host.mjs";
import {
  assertFits,
  button,
  eventually,
  hasFocus,
  markup,
  page,
  see,
  seeNo,
  setHidden,
  tabTo,
  withDashboard,
} from "./page.mjs";

const newest = async () => (await api("calls?module=shop&limit=1")).calls[0];
const captures = (expected) =>
  eventually(`capturing is ${expected}`, async () => {
    await call("shop", {});
    return (await newest()).captured === expected;
  });

async function failure() {
  const [{ name: other }] = (await api("modules")).modules;
  await call(other, {});
  const error = { code: "out_of_stock", message: markup };
  await call("shop", { reply: { body: JSON.stringify({ ok: false, error }) } });
  const { id, captured } = await newest();
  assert(!captured, "the list alone captures");
  await see("#call-table tr", other);
  await assertFits();
  await page.getByLabel("Only failed").check();
  await see("#call-table tr", "out_of_stock");
  await seeNo("#call-table td.good");
  await page.selectOption("#calls-module", other);
  await seeNo("#call-table tr", "out_of_stock");
  await see("#call-table tr", other);
  await page.selectOption("#calls-module", "shop");
  await page.getByLabel("Only failed").uncheck();

  const inspect = await tabTo(`Inspect ${id}`);
  await page.keyboard.press("Enter");
  for (const text of [id, markup, "in the module", "were not kept"]) await see("#inspected", text);
  for (let count = 0; count < 60; count++) await call("shop", {});
  await button(`Inspect ${(await newest()).id}`).waitFor();
  assert(await hasFocus(inspect), "newer calls took the focus");
}

async function capturedCall() {
  await see("#capturing", "Capturing");
  await captures(true);
  const params = { text: `it's $(${markup})` };
  await call("shop", params);
  await button(`Inspect ${(await newest()).id}`).click();
  await see("#inspected .text", params.text);
  await assertFits();
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button("Copy as lf call").click();
  await see("#notice", "Copied");
  const line = await page.evaluate(() => navigator.clipboard.readText());
  assert.deepEqual(JSON.parse(await run("sh", ["-c", `lf() { "$LF" "$@"; }; ${line}`])), params);
}

await withDashboard(async () => {
  await failure();
  await capturedCall();
  await setHidden(true);
  await captures(false);
  await setHidden(false);
  await captures(true);
  await button("Close inspector").click();
  await seeNo("#capturing");
  await captures(false);
});
