// Follows the host's log.

/** @import { LogLine } from "./types.js" */

import { fetchJson, query } from "./api.js";
import { byId, element, moduleSelect } from "./dom.js";
import { feed } from "./feed.js";
import { clock } from "./format.js";

const MAX_LINES = 500;
/** A browser has six connections to a host for all of its tabs, so none is held for long. */
const WAIT = "1s";
/** The only escapes that the host leaves in a line. */
const COLOUR = /\p{Cc}\[[\d;:]*m/gu;

const select = byId("log-module", HTMLSelectElement);
const lines = byId("log-lines", HTMLElement);
/** A restarted host takes the cursor too, so its lines follow those of the one before. */
let after = 0;

export const setLogModules = moduleSelect(select, true);

const log = feed({
  view: lines,
  /** @returns {Promise<{ lines: LogLine[], next: number }>} */
  read(signal) {
    const filters = query({ module: select.value, lines: MAX_LINES, after, wait: after && WAIT });
    return fetchJson(`logs${filters}`, { signal });
  },
  draw(page) {
    after = page?.next ?? 0;
    if (page) append(page.lines);
    else lines.replaceChildren();
  },
  pauseMs: 100,
});
select.addEventListener("change", log.reset);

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
