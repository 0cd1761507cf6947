// Pauses, restarts and stops the host under an open page.

import assert from "node:assert/strict";
import { api, call, lf } from "./host.mjs";
import { assertFits, button, eventually, page, see, seeNo, withDashboard } from "./page.mjs";

const BANNER = "#signed-in > .fault";
const colourOfState = () =>
  page.locator("#module-table td.state").evaluate((cell) => getComputedStyle(cell).color);
const logged = (hasText) => page.locator("#log-lines div", { hasText }).count();

async function pausedHost() {
  const [{ pid }, green] = [await api("modules"), await colourOfState()];
  const body = { method: "echo", params: { steps: ["say=held", "await=never"] } };
  await page.fill("#call-body", JSON.stringify(body));
  await button("Send").click();
  await see("#log-lines div", "shop held");
  process.kill(pid, "SIGSTOP");
  try {
    await button("Restart shop").click();
    await see(BANNER, /does not answer.*timed out.*old data, from \d\d:\d\d/);
    assert.notEqual(await colourOfState(), green);
    await see("#notice", "Nothing was sent");
    await assertFits();
    await see("#call-summary", /does not answer.*may have taken effect/);
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await seeNo("#panels.old, .rows.old");
  await seeNo(BANNER, "does not answer");
  assert.equal(await colourOfState(), green);
  assert.equal((await api("modules/shop")).restarts, 0);
}

/** The page asks for no lines during the restart, so it sees no request fail. */
async function quickRestart() {
  await call("shop", { steps: ["say=last words"] });
  await see("#log-lines div", "last words");
  let restarted;
  const isRestarted = new Promise((resolve) => {
    restarted = resolve;
  });
  await page.route("**/v1/logs?*", (route) => isRestarted.then(() => route.fallback()));
  await page.waitForRequest("**/v1/logs?*");
  process.kill((await api("modules")).pid, "SIGKILL");
  await eventually("the next host starts", () =>
    lf("up --detach").then(
      () => true,
      () => false,
    ),
  );
  await call("shop", { steps: [...Array(50).fill("say=busy"), "say=caught up"] });
  restarted();
  await see("#log-lines div", "caught up");
  assert.deepEqual(
    await Promise.all(["open for business", "last words", "busy"].map(logged)),
    [2, 1, 50],
  );
}

await withDashboard(async () => {
  await pausedHost();
  await quickRestart();
  await seeNo("#panels.old, .rows.old");
  await lf("down");
  await see(BANNER, /does not answer.*connection failed.*old data/);
  await see("#log-lines div", "caught up");
});
