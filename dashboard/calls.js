// The list of recent calls. While the inspector is open, the list's requests ask for capturing.

/** @import { Layout } from "./table.js" */
/** @import { Call } from "./types.js" */

import { fetchJson, query } from "./api.js";
import { byId, moduleSelect, show } from "./dom.js";
import { feed } from "./feed.js";
import { clock, duration } from "./format.js";
import { callerOf, inspect, outcomeOf } from "./inspector.js";
import { table } from "./table.js";

const MAX_CALLS = 50;

const module = byId("calls-module", HTMLSelectElement);
const failed = byId("calls-failed", HTMLInputElement);
const follow = byId("calls-follow", HTMLInputElement);
const toggle = byId("inspector-toggle", HTMLButtonElement);
const inspector = byId("inspector", HTMLElement);
const view = byId("call-table", HTMLElement);
/** @type {Call[]} */
let listed = [];

export const setCallsModules = moduleSelect(module, true);

/** @type {Layout<Call>} */
const LAYOUT = {
  name: ({ id }) => id,
  columns: [
    { title: "Started", text: ({ startedAt }) => clock(startedAt) },
    { title: "Module", kind: "name", text: ({ module }) => module },
    { title: "Method", kind: "name", text: ({ method }) => method },
    { title: "By", kind: "name", text: callerOf },
    { title: "Took", kind: "number", text: ({ timings }) => duration(timings.totalMs / 1000) },
    {
      title: "Outcome",
      kind: "name",
      text: outcomeOf,
      tone: ({ outcome }) => (outcome === "ok" ? "good" : "bad"),
    },
  ],
  notes: [{ className: "bad", text: ({ error }) => error?.message }],
  actions: [
    {
      verb: "Inspect",
      view({ id }) {
        setOpen(true);
        inspect(id);
        inspector.scrollIntoView({ block: "nearest" });
      },
    },
  ],
  empty: "No calls yet.",
};
const fill = table(view, LAYOUT);

const list = feed({
  view,
  /** @returns {Promise<Call[]>} */
  async read(signal) {
    const filters = { module: module.value, failed: failed.checked, limit: MAX_CALLS };
    const path = `calls${query({ ...filters, capture: !inspector.hidden })}`;
    return (await fetchJson(path, { signal })).calls.reverse();
  },
  draw(calls) {
    if (calls && !follow.checked) return;
    listed = calls ? withFocused(calls) : [];
    fill(calls && listed);
  },
  pauseMs: 1000,
});

/**
 * Newer calls do not push out the one whose row has the focus.
 * @param {Call[]} calls
 */
function withFocused(calls) {
  const rows = [...view.querySelectorAll("tbody tr")];
  const focused = listed[rows.findIndex((row) => row.contains(document.activeElement))];
  return !focused || calls.some(({ id }) => id === focused.id) ? calls : [...calls, focused];
}

/** @param {boolean} isOpen */
function setOpen(isOpen) {
  inspector.hidden = !isOpen;
  toggle.ariaExpanded = String(isOpen);
  show(toggle, isOpen ? "Close inspector" : "Open inspector");
  list.refresh();
}

toggle.addEventListener("click", () => setOpen(toggle.ariaExpanded !== "true"));
follow.addEventListener("change", list.refresh);
for (const filter of [module, failed]) {
  filter.addEventListener("change", () => {
    follow.checked = true;
    list.reset();
  });
}
