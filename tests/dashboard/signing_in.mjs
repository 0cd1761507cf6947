// Fails to sign in, in each way.

import { writeFileSync } from "node:fs";
import { api, lf, newLink, token } from "./host.mjs";
import { assertFits, button, page, see, withDashboard } from "./page.mjs";

async function paste(text, message) {
  await page.getByLabel("API token").fill(text);
  await button("Sign in").click();
  await see("#sign-in-problem", message);
}

await withDashboard(async (usedLink) => {
  await Promise.all([page.waitForEvent("load"), button("Sign out").click()]);
  await page.goto(usedLink);
  await see("#sign-in-problem", "This link has expired or has been used");
  await paste("wrong", "not this host's API token");
  await paste(
    (await api("tokens", { name: "app", scope: { modules: ["shop"] } })).token,
    "a scoped token",
  );
  await paste("“wrong”", "not this host's API token");
  await assertFits();

  const link = await newLink();
  await lf("down");
  await page.goto(link);
  await see("#sign-in-problem", "lf does not answer");
  await paste(token, "lf does not answer");

  await lf("up --detach");
  await page.goto(await newLink());
  await see("#module-table tr", "shop");
  await lf("down");
  writeFileSync(".lf/api-token", [...token].reverse().join(""));
  await lf("up --detach");
  await see("#sign-in-problem", "no longer takes this tab's token");
});
