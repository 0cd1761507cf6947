// Opens a module's page in a tab that is signed in to the dashboard. tests/it/inbound/replies.rs
// gives it a host.

import assert from "node:assert/strict";
import { browser, page } from "./chromium.mjs";

const [link, path] = process.argv.slice(2);
const { origin } = new URL(link);

/** What a script of the current page can reach, or the name of the error that it gets. */
const reach = () =>
  page.evaluate(async (origin) => {
    const attempt = (work) => work().catch((error) => error.name);
    return {
      origin: window.origin,
      session: await attempt(async () => sessionStorage.length),
      api: await attempt(async () => (await fetch(`${origin}/healthz`)).status),
    };
  }, origin);

await page.goto(link);
while ((await reach()).session === 0) await page.waitForTimeout(20);
assert.deepEqual(await reach(), { origin, session: 1, api: 200 });

await page.goto(origin + path);
assert.equal(await page.title(), "ran");
assert.deepEqual(await reach(), { origin: "null", session: "SecurityError", api: "TypeError" });

const posted = page.waitForResponse((response) => response.request().method() === "POST");
await page.getByRole("button", { name: "Confirm" }).click();
assert.equal((await posted).status(), 200);
await browser.close();
