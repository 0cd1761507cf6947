// Reads a host on which nearly everything has gone wrong.

import assert from "node:assert/strict";
import { api } from "./host.mjs";
import { assertFits, button, page, see, seeNo, withDashboard } from "./page.mjs";

await withDashboard(async () => {
  await api("listens", { module: "crashed" });
  await see("#module-table tr", /^crashedready1.*Last exit at .*code 3/);
  await see("#module-table tr", /^broken.*x{200}/s);
  await see("#process-table tr", "workerready0");
  await see("#listen-table tr", /^gone.*is stopped.*410/);
  await see("#receipt-table tr", /failingretrying1.*500/);
  await see("#created-listens", "1 created listen");
  await see("#problem-table tr", /Connection alice of shop.*lf credential/s);
  await see("#problem-table tr", /The poll feed\/orders.*the feed is down/);
  await see("#problem-table tr", /Throttle of a_module.*held for another \d+ min/);
  await assertFits();

  await page.setViewportSize({ width: 390, height: 800 });
  await page.getByRole("button", { name: "End Throttle" }).click();
  await seeNo("#problem-table tr", "Throttle");
  assert.equal((await api("modules")).throttles, undefined);
  await button("Resume gone").click();
  await see("#notice", "Resumed gone");
  await button("Restart broken").click();
  await see("#notice", /code 7/);
  await assertFits();

  // Other tests make a real store fail and a real output stall.
  const json = { ...(await api("modules")), storeError: "the disk is full", droppedLogLines: 12 };
  await page.route("**/v1/modules", (route) => route.fulfill({ json }));
  await see("#problem-table tr", /The store takes no writes.*the disk is full/);
  await see("#problem-table tr", "12 lines");
});
