// Signs in, and keeps every panel up to date.

/** @import { Status } from "./types.js" */

import { ask, isSignedIn, redeem, repeat, send, session, setToken } from "./api.js";
import { offerCalls } from "./console.js";
import { byId, messageOf, notify, show } from "./dom.js";
import { span } from "./format.js";
import { offerState } from "./kv.js";
import { showListens } from "./listens.js";
import { followLogs, offerLogs } from "./logs.js";
import { showModules } from "./modules.js";
import { showTraffic } from "./traffic.js";

const REFRESH_MS = 1000;
const host = byId("host", HTMLElement);
let running = new AbortController();

/** @param {AbortSignal} signal */
async function refresh(signal) {
  // Each status makes the host weigh its modules, which nobody is looking at.
  if (document.hidden) return;
  try {
    /** @type {[Status, string]} */
    const [status, metrics] = await Promise.all([
      ask("modules", undefined, { signal }),
      send("metrics", undefined, { signal }),
    ]);
    const names = status.modules.map((it) => it.name);
    show(host, `pid ${status.pid} · up ${span(Math.max(status.uptimeSeconds, 1))}`, "");
    showModules(status.modules);
    showTraffic(names, metrics);
    offerCalls(status.modules.filter((it) => it.kind !== "core").map((it) => it.name));
    offerState(names);
    offerLogs(names);
    await showListens(status.listens);
  } catch (error) {
    if (!signal.aborted) show(host, `lf does not answer: ${messageOf(error)}`, "bad");
  }
}

function render() {
  const isIn = isSignedIn();
  for (const id of ["panels", "sections", "sign-out"]) byId(id, HTMLElement).hidden = !isIn;
  byId("sign-in", HTMLElement).hidden = isIn;
  show(host, "");
  running.abort();
  running = new AbortController();
  const { signal } = running;
  if (!isIn) return byId("token", HTMLElement).focus();
  repeat(signal, REFRESH_MS, () => refresh(signal));
  followLogs(signal);
}

/** A browser sends no fragment to any server. */
async function takeTicket() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket === null) return;
  history.replaceState(null, "", location.pathname);
  await redeem(ticket).catch((error) => isSignedIn() || notify(messageOf(error), "bad"));
}

byId("sign-in", HTMLFormElement).addEventListener("submit", async (event) => {
  event.preventDefault();
  const field = byId("token", HTMLInputElement);
  const bearer = field.value.trim();
  try {
    await send("modules", undefined, { bearer });
    field.value = "";
    setToken(bearer);
  } catch {
    notify(
      "lf did not take that token. It is in .lf/api-token, unless LF_API_TOKEN is set.",
      "bad",
    );
  }
});
byId("sign-out", HTMLElement).addEventListener("click", () => {
  setToken(null);
  location.reload();
});
addEventListener("hashchange", takeTicket);

await takeTicket();
session.addEventListener("change", render);
render();
