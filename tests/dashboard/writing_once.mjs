// Repeats gestures, and makes the browser resend requests.

import assert from "node:assert/strict";
import { api, cutAnswerTo } from "./host.mjs";
import { button, page, rested, see, setHidden, withDashboard } from "./page.mjs";

const MAY_HAVE_RUN = "The connection broke before lf answered. The request may have taken effect";

/** Sends a write with `gesture`, and asserts that it has made one record. */
async function write(Name, gesture) {
  const params = { recordType: "Company", fields: { Name } };
  await page.fill("#call-body", JSON.stringify({ method: "createRecord", params }));
  await rested("Send");
  await gesture(() => see("#call-answer", Name));
  await rested("Send");
  const { entries } = await api("modules/acme_crm/kv", { op: "list", prefix: "company/" });
  assert.equal(entries.filter(({ value }) => value.fields.Name === Name).length, 1, Name);
}

await withDashboard(async () => {
  await write("Double click", () => button("Send").dblclick());
  await write("Slow double click", async (answered) => {
    await button("Send").click();
    await answered();
    await rested("Send");
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  });
  await write("Second press on the answer", async (answered) => {
    await page.evaluate(() => {
      const press = () => document.getElementById("call-send").click();
      const observer = new MutationObserver(() => {
        observer.disconnect();
        setTimeout(press);
      });
      observer.observe(document.getElementById("call-answer"), { childList: true });
      press();
    });
    await answered();
  });
  for (const field of ["#call-send", "#call-using"]) {
    await write(`Enter held in ${field}`, async (answered) => {
      await page.focus(field);
      await page.keyboard.down("Enter");
      await answered();
      await rested("Send");
      await page.keyboard.down("Enter");
      await page.keyboard.up("Enter");
    });
  }

  // A browser resends only on a connection that it has used before. With no polls to take that
  // one, a request follows its nonce on the same connection.
  await setHidden(true);
  await write("Resent", async () => {
    const requests = cutAnswerTo("POST /v1/modules/acme_crm?");
    await button("Send").click();
    await see("#call-summary", MAY_HAVE_RUN);
    assert.equal(requests.seen, 2, "the browser did not resend");
  });

  const requests = cutAnswerTo("POST /v1/processes/worker/restart");
  await button("Restart worker").dblclick();
  await see("#notice", MAY_HAVE_RUN);
  assert.deepEqual([requests.seen, (await api("processes/worker")).restarts], [2, 1]);
});
