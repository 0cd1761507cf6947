// The listens, their backlogs, and the receipts that are failing.

/** @import { Layout } from "./table.js" */
/** @import { Listen, Receipt, Status } from "./types.js" */

import { change, parse, route, send } from "./api.js";
import { byId, show } from "./dom.js";
import { feed } from "./feed.js";
import { clock, count, counted, indented } from "./format.js";
import { BACKLOG, move, replayAndDiscard } from "./queues.js";
import { ERROR, revealingTable, STATE, table } from "./table.js";

const MAX_DEAD = 20;
/** Retries are looked for among this many of a listen's oldest receipts, which are tried first. */
const MAX_RETRYING = 5;
/** Each listen with a backlog costs a request. */
const MAX_BACKLOGS = 10;

/** @type {Listen[]} */
let listens = [];

/** @type {Layout<Listen>} */
const LISTENS = {
  name: ({ name }) => name,
  columns: [
    { title: "Name", kind: "name", text: ({ name }) => name },
    { title: "Module", kind: "name", text: ({ module }) => module },
    { title: "Delivery", text: ({ delivery }) => delivery },
    ...BACKLOG,
  ],
  notes: [ERROR],
  actions: [
    {
      verb: "Resume",
      when: ({ name, error }) => error?.includes(`lf events resume ${name}`),
      change: ({ name }) => change(route`listens/${name}/resume`).then(() => `Resumed ${name}`),
    },
    {
      verb: "Replay dead",
      when: ({ dead }) => dead,
      change: ({ name }) => move(route`listens/${name}/replay`, "Replayed", ["receipt"]),
    },
  ],
  empty: "The project declares no listens.",
};

/** @type {Layout<Receipt>} */
const RECEIPTS = {
  name: ({ id }) => id,
  columns: [
    { title: "Received", text: ({ receivedAt }) => clock(receivedAt) },
    { title: "Listen", kind: "name", text: ({ listen }) => listen },
    STATE,
    { title: "Attempts", kind: "number", text: ({ attempts }) => count(attempts) },
  ],
  notes: [ERROR],
  actions: replayAndDiscard((id) => route`events/${id}`, ["receipt"]),
};

const fillListens = table(byId("listen-table", HTMLElement), LISTENS);
const view = byId("receipt-table", HTMLElement);
const fillReceipts = revealingTable(view, RECEIPTS, indented);

/** @param {AbortSignal} signal */
async function readFailing(signal) {
  /** @type {(path: string) => Promise<Receipt[]>} */
  const list = async (path) => parse(await send(path, { signal })).receipts;
  const failing = [];
  for (const { name } of listens.filter(({ pending }) => pending).slice(0, MAX_BACKLOGS)) {
    const oldest = await list(
      route`events?listen=${name}&state=pending&after=0&limit=${MAX_RETRYING}`,
    );
    const retrying = oldest.filter(({ error, attempts }) => error && attempts);
    failing.push(...retrying.map((receipt) => ({ ...receipt, state: "retrying" })));
  }
  if (listens.some(({ dead }) => dead))
    failing.push(...(await list(`events?state=dead&limit=${MAX_DEAD}`)).reverse());
  // A receipt that died between two of the requests is in both answers.
  return [...new Map(failing.map((receipt) => [receipt.id, receipt])).values()];
}

feed({
  view,
  read: readFailing,
  draw(receipts) {
    fillReceipts(receipts);
    byId("receipts-title", HTMLElement).hidden = !receipts?.length;
  },
  pauseMs: 1000,
});

/** @param {Status} status */
export function showListens({ listens: newest, createdListens }) {
  listens = newest;
  fillListens(listens);
  const created = `${counted(createdListens, "created listen")}, shown only with a backlog or an error`;
  show(byId("created-listens", HTMLElement), createdListens ? created : "");
}
