// What is wrong with the host, and has no row in another panel.

/** @import { Layout } from "./table.js" */
/** @import { Status } from "./types.js" */

import { change, route } from "./api.js";
import { byId } from "./dom.js";
import { clock, counted, duration } from "./format.js";
import { table } from "./table.js";

/** @typedef {{ subject: string, text: string, throttled?: string }} Problem */

/** @type {Layout<Problem>} */
const LAYOUT = {
  name: ({ subject }) => subject,
  columns: [{ title: "What", kind: "name", text: ({ subject }) => subject }],
  notes: [{ className: "bad", text: ({ text }) => text }],
  actions: [
    {
      verb: "End",
      when: ({ throttled }) => throttled,
      async change({ throttled = "" }) {
        const { cleared } = await change(route`modules/${throttled}/throttles`, {
          method: "DELETE",
        });
        return `Ended ${counted(cleared, "throttle")} of ${throttled}`;
      },
    },
  ],
};
const fill = table(byId("problem-table", HTMLElement), LAYOUT);

/**
 * @param {Status} status
 * @returns {Generator<Problem>}
 */
function* problems({ storeError, failingConnections, throttles, schedules, droppedLogLines }) {
  if (storeError) yield { subject: "The store takes no writes", text: storeError };
  for (const { name, module, error } of failingConnections)
    yield { subject: `Connection ${name} of ${module}`, text: error };
  for (const { module, connection, secondsLeft } of throttles ?? []) {
    const subject = `Throttle of ${module}${connection ? ` as ${connection}` : ""}`;
    const left = duration(Math.max(secondsLeft, 1));
    yield { subject, text: `Its calls are held for another ${left}`, throttled: module };
  }
  for (const { kind, module, name, lastRun, error } of schedules) {
    const subject = `The ${kind === "periodic" ? "periodic task" : kind} ${module}/${name}`;
    if (error) yield { subject, text: lastRun ? `Failed at ${clock(lastRun)}: ${error}` : error };
  }
  if (droppedLogLines) {
    const text = `A stalled or closed output has missed ${counted(droppedLogLines, "line")}`;
    yield { subject: "The log", text };
  }
}

/** @param {Status} status */
export function showProblems(status) {
  const all = [...problems(status)];
  fill(all);
  byId("problems", HTMLElement).hidden = all.length === 0;
}
