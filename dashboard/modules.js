// The tables of modules and of processes.

/** @import { Column, Layout } from "./table.js" */
/** @import { Module, Process, Status } from "./types.js" */

import { change, route } from "./api.js";
import { byId } from "./dom.js";
import { clock, count, dollars, duration, size } from "./format.js";
import { ERROR, STATE, table } from "./table.js";

/**
 * @param {string} title
 * @param {"uptimeSeconds" | "memoryBytes" | "restarts" | "calls" | "errors" | "costMicrodollars"} key
 * @param {(value: number) => string} format
 * @returns {Column<Partial<Module>>}
 */
const figure = (title, key, format) => ({
  title,
  kind: "number",
  text: (unit) => (unit[key] === undefined ? "" : format(unit[key])),
});

/** @param {Process} unit */
const lastExit = ({ lastExit: exit }) => exit && `Last exit at ${clock(exit.at)}: ${exit.reason}`;

/**
 * @param {"modules" | "processes"} collection
 * @param {Column<Partial<Module>>[]} more
 * @returns {Layout<Process>}
 */
const layout = (collection, more) => ({
  name: ({ name }) => name,
  columns: [
    { title: "Name", kind: "name", text: ({ name }) => name },
    STATE,
    figure("Restarts", "restarts", count),
    figure("Uptime", "uptimeSeconds", (seconds) => duration(Math.max(seconds, 1))),
    figure("Memory", "memoryBytes", size),
    { title: "Pids", kind: "number", text: ({ pids }) => pids.join("\n") },
    ...more,
  ],
  notes: [ERROR, { className: "dim", text: lastExit }],
  actions: [
    {
      verb: "Restart",
      async change({ name }) {
        await change(route`${collection}/${name}/restart`);
        return `Restarted ${name}`;
      },
    },
  ],
});

const fillProcesses = table(byId("process-table", HTMLElement), layout("processes", []));
const fillModules = table(byId("module-table", HTMLElement), {
  ...layout("modules", [
    figure("Calls", "calls", count),
    figure("Errors", "errors", count),
    figure("Cost", "costMicrodollars", dollars),
    { title: "Kind", text: ({ kind }) => kind },
  ]),
  empty: "The project has no modules. `lf new` writes one.",
});

/** @param {Status} status */
export function showModules({ modules, processes }) {
  fillModules(modules);
  fillProcesses(processes);
  byId("processes", HTMLElement).hidden = processes.length === 0;
}
