// Lists a module's keys, one page at a time.

import { fetchJson, route } from "./api.js";
import { byId, element, messageOf, moduleSelect, notify } from "./dom.js";

const PAGE_SIZE = 50;
const MAX_VALUE_CHARS = 2000;

const select = byId("kv-module", HTMLSelectElement);
const rows = byId("kv-rows", HTMLElement);
const more = byId("kv-more", HTMLButtonElement);
/** The request for the page that follows those shown. */
let query = { module: "", prefix: "", after: "" };

export const setKvModules = moduleSelect(select, false);

async function load() {
  const requested = query;
  const { module, prefix, after } = requested;
  /** @type {{ entries: { key: string, value: unknown }[], next?: string }} */
  const page = await fetchJson(
    route`modules/${module}/kv`,
    JSON.stringify({ op: "list", prefix, after, limit: PAGE_SIZE }),
  );
  if (requested !== query) return;
  if (!after) rows.replaceChildren();
  for (const { key, value } of page.entries) {
    const text = JSON.stringify(value);
    const shown = text.length > MAX_VALUE_CHARS ? `${text.slice(0, MAX_VALUE_CHARS)}…` : text;
    rows.append(element("tr", "", element("td", "code", key), element("td", "code", shown)));
  }
  query = { ...requested, after: page.next ?? "" };
  more.hidden = !page.next;
}

const loadOrNotify = () => load().catch((error) => notify(messageOf(error), "bad"));

/** @param {Event} event */
function list(event) {
  event.preventDefault();
  query = { module: select.value, prefix: byId("kv-prefix", HTMLInputElement).value, after: "" };
  if (query.module) loadOrNotify();
}

select.addEventListener("change", list);
byId("kv-form", HTMLFormElement).addEventListener("submit", list);
more.addEventListener("click", loadOrNotify);
