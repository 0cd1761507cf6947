// Signs in, and keeps every panel up to date.

/** @import { Status } from "./types.js" */

import { fetchJson, isSignedIn, redeem, repeat, send, session, setToken } from "./api.js";
import { setCallModules } from "./console.js";
import { byId, messageOf, notify, show } from "./dom.js";
import { duration } from "./format.js";
import { setKvModules } from "./kv.js";
import { showListens } from "./listens.js";
import { followLogs, setLogModules } from "./logs.js";
import { showModules } from "./modules.js";
import { showTraffic } from "./traffic.js";

const REFRESH_INTERVAL_MS = 1000;
const host = byId("host", HTMLElement);
let running = new AbortController();

/** @param {AbortSignal} signal */
async function refresh(signal) {
  // A status request makes the host measure its modules' memory, so skip it in a hidden tab.
  if (document.hidden) return;
  try {
    /** @type {[Status, string]} */
    const [status, metrics] = await Promise.all([
      fetchJson("modules", undefined, { signal }),
      send("metrics", undefined, { signal }),
    ]);
    const names = status.modules.map(({ name }) => name);
    show(host, `pid ${status.pid} · up ${duration(Math.max(status.uptimeSeconds, 1))}`, "");
    showModules([...status.modules, ...status.processes]);
    const title = status.processes.length ? "Modules and processes" : "Modules";
    show(byId("modules-title", HTMLElement), title);
    showTraffic(names, metrics);
    setCallModules(status.modules.filter(({ kind }) => kind !== "core").map(({ name }) => name));
    setKvModules(names);
    setLogModules([...names, ...status.processes.map(({ name }) => name)]);
    await showListens(status.listens);
  } catch (error) {
    if (!signal.aborted) show(host, `lf does not answer: ${messageOf(error)}`, "bad");
  }
}

function render() {
  const signedIn = isSignedIn();
  for (const id of ["panels", "sections", "sign-out"]) byId(id, HTMLElement).hidden = !signedIn;
  byId("sign-in", HTMLElement).hidden = signedIn;
  show(host, "");
  running.abort();
  running = new AbortController();
  const { signal } = running;
  if (!signedIn) return byId("token", HTMLElement).focus();
  repeat(signal, REFRESH_INTERVAL_MS, () => refresh(signal));
  followLogs(signal);
}

/** The ticket is in the URL's fragment, which a browser never sends to a server. */
async function redeemTicket() {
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
    const hint = "It is in .lf/api-token, unless LF_API_TOKEN is set.";
    notify(`lf did not take that token. ${hint}`, "bad");
  }
});
byId("sign-out", HTMLElement).addEventListener("click", () => {
  setToken(null);
  location.reload();
});
addEventListener("hashchange", redeemTicket);

await redeemTicket();
session.addEventListener("change", render);
render();
