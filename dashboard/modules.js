// The table of modules.

/** @import { Module } from "./types.js" */

import { route, send } from "./api.js";
import { actionButton, byId, element, keyedList, show } from "./dom.js";
import { count, size } from "./format.js";

/** @type {Record<string, string>} */
const TONES = { ready: "good", starting: "warn", stopping: "warn", backoff: "bad", failed: "bad" };

/** @param {Module} module */
function row({ name }) {
  const [state, error] = [element("span", ""), element("small", "")];
  const figures = Array.from({ length: 4 }, () => element("td", "number"));
  const restart = actionButton("Restart", name, async () => {
    await send(route`modules/${name}/restart`, "");
    return `Restarted ${name}`;
  });
  const cells = [element("td", "", name), element("td", "", state, error), ...figures];
  return {
    node: element("tr", "", ...cells, element("td", "actions", restart)),
    /** @param {Module} module */
    update(module) {
      show(state, module.state, `state ${TONES[module.state] ?? "dim"}`);
      show(error, module.error ?? "");
      const memory = module.memoryBytes === undefined ? "–" : size(module.memoryBytes);
      [count(module.restarts), memory, count(module.calls), count(module.errors)].forEach(
        (text, index) => {
          show(figures[index], text);
        },
      );
    },
  };
}

export const showModules = keyedList(byId("module-rows", HTMLElement), ({ name }) => name, row);
