// A module's keys, a page at a time.

import { ask, route } from "./api.js";
import { byId, element, messageOf, moduleChoice, notify } from "./dom.js";

const PAGE = 50;
/** Of a value's text. `lf kv get` shows all of it. */
const LONGEST = 2000;

const select = byId("kv-module", HTMLSelectElement);
const rows = byId("kv-rows", HTMLElement);
const more = byId("kv-more", HTMLButtonElement);
/** The request for the page that follows those shown. */
let query = { module: "", prefix: "", after: "" };

export const offerState = moduleChoice(select, false);

async function load() {
  const asked = query;
  const { module, prefix, after } = asked;
  /** @type {{ entries: { key: string, value: unknown }[], next?: string }} */
  const page = await ask(
    route`modules/${module}/kv`,
    JSON.stringify({ op: "list", prefix, after, limit: PAGE }),
  );
  if (asked !== query) return;
  if (!after) rows.replaceChildren();
  for (const { key, value } of page.entries) {
    const text = JSON.stringify(value);
    const shown = text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
    rows.append(element("tr", "", element("td", "code", key), element("td", "code", shown)));
  }
  query = { ...asked, after: page.next ?? "" };
  more.hidden = !page.next;
}

const loadOrTell = () => load().catch((error) => notify(messageOf(error), "bad"));

/** @param {Event} event */
function list(event) {
  event.preventDefault();
  query = { module: select.value, prefix: byId("kv-prefix", HTMLInputElement).value, after: "" };
  if (query.module) loadOrTell();
}

select.addEventListener("change", list);
byId("kv-form", HTMLFormElement).addEventListener("submit", list);
more.addEventListener("click", loadOrTell);
