// Signs in, and hands the host's status to every panel that shows a part of it.

/** @import { Status } from "./types.js" */

import { fetchJson, send } from "./api.js";
import { setCallsModules } from "./calls.js";
import { showConsole } from "./console.js";
import { byId, show } from "./dom.js";
import { feed, refreshAll } from "./feed.js";
import { duration } from "./format.js";
import { setKvModules } from "./kv.js";
import { showListens } from "./listens.js";
import { setLogModules } from "./logs.js";
import { showModules } from "./modules.js";
import { showProblems } from "./problems.js";
import { signIn } from "./signin.js";
import { showTraffic } from "./traffic.js";
import { showWebhooks } from "./webhooks.js";

/**
 * @param {Status} status
 * @param {string} metrics
 */
function showStatus(status, metrics) {
  const uptime = duration(Math.max(status.uptimeSeconds, 1));
  show(byId("host", HTMLElement), `pid ${status.pid} · up ${uptime}`);
  for (const panel of [showProblems, showModules, showListens, showWebhooks, showConsole])
    panel(status);
  showTraffic(status, metrics);
  const names = status.modules.map(({ name }) => name);
  setCallsModules(names);
  setKvModules(names);
  setLogModules([...names, ...status.processes.map(({ name }) => name)]);
}

feed({
  view: byId("panels", HTMLElement),
  /** @returns {Promise<[Status, string]>} */
  read: (signal) => Promise.all([fetchJson("modules", { signal }), send("metrics", { signal })]),
  draw: (answers) => answers && showStatus(...answers),
  pauseMs: 1000,
});

await signIn();
refreshAll();
