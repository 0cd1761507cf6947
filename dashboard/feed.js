// Keeps a part of the page equal to what the host says, or else marks it as old.

import { isSignedIn, NoAnswer, session } from "./api.js";
import { element, keepingFocus, messageOf, show } from "./dom.js";
import { clock } from "./format.js";

/** @type {Set<() => void>} */
const polls = new Set();
const RETRY_MS = 1000;

/** Refreshes every feed that polls, without waiting for its turn. */
export function refreshAll() {
  for (const refresh of polls) refresh();
}

/**
 * Reads data and draws it. A read cancels the one before it, so a late answer is never drawn. When
 * a read fails, the reason appears above `view`, which gets the class `old`.
 *
 * `refresh` reads again. `reset` first clears the view, for when the question has changed.
 * @template T
 * @param {object} source
 * @param {HTMLElement} source.view
 * @param {(signal: AbortSignal) => Promise<T>} source.read
 * @param {(data?: T) => void} source.draw Without data, it clears the view.
 * @param {number} [source.pauseMs] Makes the feed poll, while the tab is visible.
 */
export function feed({ view, read, draw, pauseMs }) {
  const fault = Object.assign(element("p", "fault"), { role: "status" });
  view.before(fault);
  let request = new AbortController();
  let timer = 0;
  let drawnAt = "";

  /** @param {string} problem */
  function mark(problem) {
    show(fault, problem && drawnAt ? `${problem}. This is old data, from ${drawnAt}.` : problem);
    view.classList.toggle("old", problem !== "");
  }

  async function refresh() {
    request.abort();
    clearTimeout(timer);
    if (!isSignedIn() || (pauseMs && document.hidden)) return;
    request = new AbortController();
    const { signal } = request;
    try {
      const data = await read(signal);
      if (signal.aborted) return;
      keepingFocus(() => draw(data));
      drawnAt = clock(Date.now());
      mark("");
      if (pauseMs) timer = setTimeout(refresh, pauseMs);
    } catch (error) {
      if (signal.aborted) return;
      mark(messageOf(error));
      if (pauseMs || error instanceof NoAnswer) timer = setTimeout(refresh, RETRY_MS);
    }
  }

  function reset() {
    keepingFocus(draw);
    drawnAt = "";
    mark("");
    refresh();
  }

  if (pauseMs) polls.add(refresh);
  return { refresh, reset };
}

document.addEventListener("visibilitychange", refreshAll);
session.addEventListener("change", refreshAll);
