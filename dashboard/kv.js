// Lists a module's keys, one page at a time. Any value may be a secret, so each is hidden at first.

/** @import { Layout } from "./table.js" */

import { parse, route, send } from "./api.js";
import { byId, moduleSelect } from "./dom.js";
import { feed } from "./feed.js";
import { revealingTable } from "./table.js";

/** @typedef {{ key: string, value: unknown }} Entry */

const PAGE_SIZE = 50;
const MAX_VALUE_CHARS = 2000;

const select = byId("kv-module", HTMLSelectElement);
const view = byId("kv-table", HTMLElement);
const more = byId("kv-more", HTMLButtonElement);
/** The request for the page that follows the entries shown. */
let next = { module: "", prefix: "", after: "" };
/** @type {Entry[]} */
let entries = [];

export const setKvModules = moduleSelect(select, false);

/** @type {Layout<Entry>} */
const LAYOUT = {
  name: ({ key }) => key,
  columns: [{ title: "Key", kind: "name code", text: ({ key }) => key }],
  empty: "No keys.",
};
const fill = revealingTable(view, LAYOUT, ({ value }) => {
  const text = JSON.stringify(value);
  return text.length > MAX_VALUE_CHARS ? `${text.slice(0, MAX_VALUE_CHARS)}…` : text;
});

const pages = feed({
  view,
  /** @returns {Promise<{ entries: Entry[], next?: string }>} */
  async read(signal) {
    const { module, prefix, after } = next;
    if (!module) return { entries: [] };
    const body = JSON.stringify({ op: "list", prefix, after, limit: PAGE_SIZE });
    return parse(await send(route`modules/${module}/kv`, { body, signal }));
  },
  draw(page) {
    entries = page ? [...entries, ...page.entries] : [];
    next.after = page?.next ?? "";
    fill(page && entries);
    more.hidden = !page?.next;
  },
});

/** @param {Event} event */
function list(event) {
  event.preventDefault();
  next = { module: select.value, prefix: byId("kv-prefix", HTMLInputElement).value, after: "" };
  pages.reset();
}

select.addEventListener("change", list);
byId("kv-form", HTMLFormElement).addEventListener("submit", list);
more.addEventListener("click", pages.refresh);
