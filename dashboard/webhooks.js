// The webhooks, what they have refused, and the inbox of their deliveries.

/** @import { Column, Layout } from "./table.js" */
/** @import { Delivery, Refusals, Status, Webhook } from "./types.js" */

import { fetchJson, query, route } from "./api.js";
import { byId, keepingFocus, moduleSelect, show } from "./dom.js";
import { feed } from "./feed.js";
import { clock, count, readable, size } from "./format.js";
import { BACKLOG, move, replayAndDiscard } from "./queues.js";
import { ERROR, STATE, table } from "./table.js";

const MAX_DELIVERIES = 50;
const MAX_BODY_CHARS = 100_000;
/** @type {[string, string]} */
const NOUN = ["delivery", "deliveries"];

const module = byId("inbox-module", HTMLSelectElement);
const state = byId("inbox-state", HTMLSelectElement);
const pane = byId("delivery", HTMLElement);
const body = byId("delivery-body", HTMLElement);
const setModules = moduleSelect(module, true);
let shownId = "";

/** @param {{ module: string, entry: string }} webhook */
const nameOf = ({ module, entry }) => (module ? `${module}/${entry}` : "(no such webhook)");

/** @type {Column<{ module: string, entry: string }>} */
const WEBHOOK = { title: "Webhook", kind: "name", text: nameOf };

/** @type {Layout<Webhook>} */
const WEBHOOKS = {
  name: nameOf,
  columns: [WEBHOOK, STATE, ...BACKLOG],
  notes: [{ className: "dim code", text: ({ url }) => url }, ERROR],
  actions: [
    {
      verb: "Replay module's dead",
      when: ({ dead }) => dead,
      change: ({ module }) => move(route`webhooks/replay?module=${module}`, "Replayed", NOUN),
    },
  ],
  empty: "The project has no webhooks.",
};

/** @type {Layout<Refusals>} */
const REFUSALS = {
  name: (refusals) => `${nameOf(refusals)} ${refusals.cause}`,
  columns: [
    WEBHOOK,
    { title: "Cause", kind: "name", text: ({ cause }) => cause },
    { title: "Refused", kind: "number", text: (refusals) => count(refusals.count) },
  ],
  notes: [ERROR],
};

/** @type {Layout<Delivery>} */
const DELIVERIES = {
  name: ({ id }) => id,
  columns: [
    { title: "Received", text: ({ receivedAt }) => clock(receivedAt) },
    WEBHOOK,
    STATE,
    { title: "Events", kind: "number", text: ({ events }) => events?.toString() },
  ],
  notes: [{ ...ERROR, text: ({ cause, error }) => [cause, error].filter(Boolean).join(": ") }],
  actions: [
    { verb: "Show", when: ({ state }) => state !== "refused", view: open },
    ...replayAndDiscard((id) => route`webhooks/${id}`, NOUN),
  ],
  empty: "No deliveries.",
};

const fillWebhooks = table(byId("webhook-table", HTMLElement), WEBHOOKS);
const fillRefusals = table(byId("refusal-table", HTMLElement), REFUSALS);
const list = byId("delivery-table", HTMLElement);

const inbox = feed({
  view: list,
  /** @returns {Promise<Delivery[]>} */
  async read(signal) {
    const filters = query({ module: module.value, state: state.value, limit: MAX_DELIVERIES });
    return (await fetchJson(`webhooks${filters}`, { signal })).deliveries.reverse();
  },
  draw: table(list, DELIVERIES),
  pauseMs: 2000,
});

const shown = feed({
  view: body,
  /** @returns {Promise<Delivery>} */
  read: (signal) => fetchJson(route`webhooks/${shownId}`, { signal }),
  draw: (delivery) => show(body, delivery ? describe(delivery) : ""),
});

/** @param {Delivery} delivery */
function describe({ body, contentType, deliveryId, size: bytes, error }) {
  if (body === undefined) return error ?? "The body was not kept.";
  const facts = [contentType, size(bytes ?? 0), deliveryId && `sent as ${deliveryId}`];
  const decoded = Uint8Array.from(atob(body), (byte) => byte.charCodeAt(0));
  const text = readable(new TextDecoder().decode(decoded));
  const rest = text.length > MAX_BODY_CHARS ? "…\n\n`lf webhooks show` prints all of it." : "";
  return `${facts.filter(Boolean).join(", ")}\n\n${text.slice(0, MAX_BODY_CHARS)}${rest}`;
}

/** @param {Delivery} delivery */
function open({ id }) {
  shownId = id;
  show(byId("delivery-title", HTMLElement), `Delivery ${id}`);
  pane.hidden = false;
  shown.reset();
  pane.scrollIntoView({ block: "nearest" });
}

/** @param {Status} status */
export function showWebhooks({ webhooks, webhookRefusals = [], modules }) {
  fillWebhooks(webhooks);
  fillRefusals(webhookRefusals);
  byId("refusals-title", HTMLElement).hidden = webhookRefusals.length === 0;
  setModules(modules.map(({ name }) => name));
}

for (const filter of [module, state]) filter.addEventListener("change", inbox.reset);
byId("delivery-close", HTMLElement).addEventListener("click", () =>
  keepingFocus(() => {
    pane.hidden = true;
  }),
);
