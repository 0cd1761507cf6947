// The listens, their backlogs, and the receipts that were given up on.

/** @import { Listen, Receipt } from "./types.js" */

import { ask, route } from "./api.js";
import { actionButton, byId, element, keyedList, show } from "./dom.js";
import { clock, count, indented } from "./format.js";

const SHOWN = 20;

/** @param {string} path */
async function replay(path) {
  const { moved } = await ask(path, "");
  return `Replayed ${count(moved)} ${moved === 1 ? "receipt" : "receipts"}`;
}

/** @param {Listen} listen */
function listenRow({ name }) {
  const error = element("small", "");
  const [module, delivery, pending, dead] = ["", "", "number", "number"].map((it) =>
    element("td", it),
  );
  const button = actionButton("Replay dead", `receipts of ${name}`, () =>
    replay(route`listens/${name}/replay`),
  );
  const cells = [element("td", "", name, error), module, delivery, pending, dead];
  return {
    node: element("tr", "", ...cells, element("td", "actions", button)),
    /** @param {Listen} it */
    update(it) {
      show(error, it.error ?? "");
      show(module, it.module ?? "–");
      show(delivery, it.delivery);
      show(pending, count(it.pending));
      show(dead, count(it.dead), it.dead ? "number bad" : "number");
      button.hidden = it.dead === 0;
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

const fillListens = keyedList(byId("listen-rows", HTMLElement), (it) => it.name, listenRow);
const fillDead = keyedList(byId("dead", HTMLElement), (it) => it.id, deadRow);

/** @param {Listen[]} listens */
export async function showListens(listens) {
  fillListens(listens);
  const hasDead = listens.some((it) => it.dead > 0);
  /** @type {Receipt[]} */
  const dead = hasDead ? (await ask(`events?state=dead&limit=${SHOWN}`)).receipts : [];
  fillDead(dead.toReversed());
  byId("dead-title", HTMLElement).hidden = dead.length === 0;
}
