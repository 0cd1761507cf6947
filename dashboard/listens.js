// Shows the listens, their backlogs, and their dead receipts.

/** @import { Listen, Receipt } from "./types.js" */

import { fetchJson, route } from "./api.js";
import { actionButton, byId, element, keyedList, show } from "./dom.js";
import { clock, count, indented } from "./format.js";

const MAX_DEAD = 20;

/** @param {string} path */
async function replay(path) {
  const { moved } = await fetchJson(path, "");
  return `Replayed ${count(moved)} ${moved === 1 ? "receipt" : "receipts"}`;
}

/** @param {Listen} listen */
function listenRow({ name }) {
  const error = element("small", "");
  const classes = ["", "", "number", "number"];
  const [module, delivery, pending, dead] = classes.map((className) => element("td", className));
  const button = actionButton("Replay dead", `receipts of ${name}`, () =>
    replay(route`listens/${name}/replay`),
  );
  const cells = [element("td", "", name, error), module, delivery, pending, dead];
  return {
    node: element("tr", "", ...cells, element("td", "actions", button)),
    /** @param {Listen} listen */
    update(listen) {
      show(error, listen.error ?? "");
      show(module, listen.module ?? "–");
      show(delivery, listen.delivery);
      show(pending, count(listen.pending));
      show(dead, count(listen.dead), listen.dead ? "number bad" : "number");
      button.hidden = listen.dead === 0;
    },
  };
}

/** @param {Receipt} receipt */
function deadRow(receipt) {
  const { id, listen, receivedAt, error } = receipt;
  const summary = element(
    "summary",
    "",
    element("span", "dim", `${clock(receivedAt)} ${listen} `),
    error ?? id,
  );
  const details = element("details", "", summary, element("div", "text", indented(receipt)));
  return {
    node: element(
      "li",
      "",
      details,
      actionButton("Replay", id, () => replay(route`events/${id}/replay`)),
    ),
  };
}

const fillListens = keyedList(byId("listen-rows", HTMLElement), ({ name }) => name, listenRow);
const fillDead = keyedList(byId("dead", HTMLElement), ({ id }) => id, deadRow);

/** @param {Listen[]} listens */
export async function showListens(listens) {
  fillListens(listens);
  const hasDead = listens.some((listen) => listen.dead > 0);
  /** @type {Receipt[]} */
  const dead = hasDead ? (await fetchJson(`events?state=dead&limit=${MAX_DEAD}`)).receipts : [];
  fillDead(dead.toReversed());
  byId("dead-title", HTMLElement).hidden = dead.length === 0;
}
