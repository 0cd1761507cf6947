// The table of modules and processes.

/** @import { Module, Process } from "./types.js" */

import { route, send } from "./api.js";
import { actionButton, byId, element, keyedList, show } from "./dom.js";
import { count, size } from "./format.js";

/** @type {Record<string, string>} */
const TONES = {
  ready: "good",
  completed: "good",
  starting: "warn",
  stopping: "warn",
  backoff: "bad",
  failed: "bad",
};

/**
 * @param {string} name
 * @param {string} restartRoute
 */
function row(name, restartRoute) {
  const [state, error] = [element("span", ""), element("small", "")];
  const figures = Array.from({ length: 4 }, () => element("td", "number"));
  const restart = actionButton("Restart", name, async () => {
    await send(restartRoute, "");
    return `Restarted ${name}`;
  });
  const cells = [element("td", "", name), element("td", "", state, error), ...figures];
  return {
    node: element("tr", "", ...cells, element("td", "actions", restart)),
    /** @param {Process & Partial<Module>} unit */
    update(unit) {
      show(state, unit.state, `state ${TONES[unit.state] ?? "dim"}`);
      show(error, unit.error ?? "");
      const memory = unit.memoryBytes === undefined ? "–" : size(unit.memoryBytes);
      const calls = [unit.calls, unit.errors].map((n) => (n === undefined ? "–" : count(n)));
      [count(unit.restarts), memory, ...calls].forEach((text, index) => {
        show(figures[index], text);
      });
    },
  };
}

/** @param {Process & Partial<Module>} unit */
const restartRoute = ({ name, kind }) =>
  kind ? route`modules/${name}/restart` : route`processes/${name}/restart`;

/** @type {(units: (Process & Partial<Module>)[]) => void} */
export const showModules = keyedList(byId("module-rows", HTMLElement), restartRoute, (unit) =>
  row(unit.name, restartRoute(unit)),
);
