// The followed log.

/** @import { LogLine } from "./types.js" */

import { ask, repeat } from "./api.js";
import { byId, element, moduleChoice } from "./dom.js";
import { clock } from "./format.js";

const KEPT = 500;
const PAUSE_MS = 250;
/** The only escapes that the host leaves in a line. */
const COLOUR = /\p{Cc}\[[\d;:]*m/gu;

const select = byId("log-module", HTMLSelectElement);
const lines = byId("log-lines", HTMLElement);
let asking = new AbortController();

export const offerLogs = moduleChoice(select, true);

/** @param {AbortSignal} until */
export function followLogs(until) {
  let after = 0;
  repeat(until, PAUSE_MS, async () => {
    asking = new AbortController();
    const query = new URLSearchParams({
      after: `${after}`,
      lines: `${KEPT}`,
      wait: after ? "20s" : "0",
    });
    if (select.value) query.set("module", select.value);
    try {
      const page = await ask(`logs?${query}`, undefined, {
        signal: AbortSignal.any([until, asking.signal]),
      });
      if (after === 0) lines.replaceChildren();
      append(page.lines);
      after = page.next;
    } catch {
      // Another module is wanted, or the next host will count its lines anew.
      after = 0;
    }
  });
  select.addEventListener(
    "change",
    () => {
      asking.abort();
      after = 0;
    },
    { signal: until },
  );
}

/**
 * Scrolls along, unless the reader has gone back.
 * @param {LogLine[]} fresh
 */
function append(fresh) {
  const isFollowing = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 8;
  for (const { time, level, module, message } of fresh) {
    const [when, who] = [
      element("span", "dim", clock(time)),
      element("b", "", ` ${module ?? "lf"} `),
    ];
    lines.append(element("div", level, when, who, message.replace(COLOUR, "")));
  }
  while (lines.children.length > KEPT) lines.firstChild?.remove();
  if (isFollowing) lines.scrollTop = lines.scrollHeight;
}
