// What listens and webhooks share: a backlog, whose items can be replayed and discarded.

/** @import { Action, Column } from "./table.js" */

import { change } from "./api.js";
import { count, counted } from "./format.js";

/** @type {Column<{ pending: number, dead: number }>[]} */
export const BACKLOG = [
  { title: "Backlog", kind: "number", text: ({ pending }) => count(pending) },
  {
    title: "Dead",
    kind: "number",
    text: ({ dead }) => count(dead),
    tone: ({ dead }) => (dead ? "bad" : ""),
  },
];

/**
 * Posts to a route that moves items, and returns a notice such as "Replayed 2 receipts".
 * @param {string} path
 * @param {string} verb
 * @param {[string, string?]} noun
 */
export const move = async (path, verb, noun) =>
  `${verb} ${counted((await change(path)).moved, ...noun)}`;

/**
 * The buttons that replay and discard one item.
 * @param {(id: string) => string} pathOf
 * @param {[string, string?]} noun
 * @returns {Action<{ id: string, state: string }>[]}
 */
export const replayAndDiscard = (pathOf, noun) => [
  {
    verb: "Replay",
    when: ({ state }) => state !== "refused",
    change: ({ id }) => move(`${pathOf(id)}/replay`, "Replayed", noun),
  },
  {
    verb: "Discard",
    when: ({ state }) => state !== "refused" && state !== "done",
    change: ({ id }) => move(`${pathOf(id)}/discard`, "Discarded", noun),
  },
];
