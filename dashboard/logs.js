// Follows the host's log.

/** @import { LogLine } from "./types.js" */

import { fetchJson, repeat } from "./api.js";
import { byId, element, moduleSelect } from "./dom.js";
import { clock } from "./format.js";

const MAX_LINES = 500;
const POLL_INTERVAL_MS = 250;
/** The only escapes that the host leaves in a line. */
const COLOUR = /\p{Cc}\[[\d;:]*m/gu;

const select = byId("log-module", HTMLSelectElement);
const lines = byId("log-lines", HTMLElement);
let currentRequest = new AbortController();

export const setLogModules = moduleSelect(select, true);

/** @param {AbortSignal} signal */
export function followLogs(signal) {
  let after = 0;
  repeat(signal, POLL_INTERVAL_MS, async () => {
    currentRequest = new AbortController();
    const query = new URLSearchParams({
      after: `${after}`,
      lines: `${MAX_LINES}`,
      wait: after ? "20s" : "0",
    });
    if (select.value) query.set("module", select.value);
    try {
      const page = await fetchJson(`logs?${query}`, undefined, {
        signal: AbortSignal.any([signal, currentRequest.signal]),
      });
      if (after === 0) lines.replaceChildren();
      append(page.lines);
      after = page.next;
    } catch {
      // Start over: the selected module has changed, or a restarted host numbers its lines anew.
      after = 0;
    }
  });
  select.addEventListener(
    "change",
    () => {
      currentRequest.abort();
      after = 0;
    },
    { signal },
  );
}

/**
 * Appends lines, and scrolls to the end unless the reader has scrolled up.
 * @param {LogLine[]} newLines
 */
function append(newLines) {
  const isFollowing = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 8;
  for (const { time, level, module, message } of newLines) {
    const when = element("span", "dim", clock(time));
    const who = element("b", "", ` ${module ?? "lf"} `);
    lines.append(element("div", level, when, who, message.replace(COLOUR, "")));
  }
  while (lines.children.length > MAX_LINES) lines.firstChild?.remove();
  if (isFollowing) lines.scrollTop = lines.scrollHeight;
}
