// What the dashboard's scripts share. tests/it/dashboard/browser.rs runs each in a project.

import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { browser, page } from "../chromium.mjs";
import { newLink } from "./host.mjs";

export { page };
export const markup = process.env.MARKUP;

/** Runs `steps` on the signed-in page, which must raise no error and make no element of markup. */
export async function withDashboard(steps) {
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (line) => /Policy|Trusted/.test(line.text()) && errors.push(line.text()));
  try {
    const link = await newLink();
    await page.goto(link);
    await see("#module-table tr", "ready");
    await steps(link);
    assert.equal(await page.locator("img").count(), 0);
    assert.deepEqual(errors, []);
  } catch (error) {
    console.error(errors, await page.innerText("body"));
    throw error;
  } finally {
    await browser.close();
  }
}

export const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
export const seeNo = (selector, hasText) =>
  page.locator(selector, { hasText }).first().waitFor({ state: "hidden" });
export const button = (name) => page.getByRole("button", { name, exact: true });
export const hasFocus = (locator) => locator.evaluate((node) => node === document.activeElement);

/** Headless Chromium hides no tab, so this tells the page what a browser would. */
export const setHidden = (value) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);

export async function eventually(what, check) {
  for (const deadline = Date.now() + 45_000; !(await check()); await pause(100))
    assert(Date.now() < deadline, `timed out until ${what}`);
}

/** Waits until the button takes a press. */
export const rested = (name) => button(name).click({ trial: true });

export async function tabTo(name) {
  await rested(name);
  for (let presses = 0; !(await hasFocus(button(name))); presses++) {
    assert(presses < 200, `Tab never reaches ${name}`);
    await page.keyboard.press("Tab");
  }
  return button(name);
}

/** At each width, nothing needs scrolling sideways, and no error is squeezed into a sliver. */
export async function assertFits() {
  for (const width of [390, 768, 1024, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    const misfits = await page.evaluate(() => {
      const isMisfit = (node) => {
        const { left, right, width } = node.getBoundingClientRect();
        const isClipped = node.scrollWidth > node.clientWidth + 1 && node.clientWidth > 1;
        const isSqueezed = node.matches(".note, .fault:not(:empty)") && width < 250;
        return left < 0 || right > innerWidth || isClipped || isSqueezed;
      };
      const all = document.querySelectorAll("html, section, .rows, td, button, .fault, #notice");
      const visible = [...all].filter((node) => node.checkVisibility());
      return visible.filter(isMisfit).map((node) => node.outerHTML.slice(0, 120));
    });
    assert.deepEqual(misfits, [], `at ${width} px`);
  }
}
