// Shows one call: how it ended, where its time went, and its params and result if they were kept.

/** @import { Call, Captured } from "./types.js" */

import { fetchJson, route } from "./api.js";
import { guard, smallButton } from "./buttons.js";
import { byId, element, notify } from "./dom.js";
import { feed } from "./feed.js";
import { clock, duration, readable, size } from "./format.js";

const view = byId("inspected", HTMLElement);
let inspectedId = "";

/** @param {Call} call */
export const callerOf = ({ token, internal }) => token ?? (internal ? "(lf)" : "(api)");

/** @param {Call} call */
export const outcomeOf = ({ error, outcome }) => error?.code ?? outcome;

const inspected = feed({
  view,
  /** @returns {Promise<Call>} */
  read: (signal) => fetchJson(route`calls/${inspectedId}`, { signal }),
  draw: (call) => view.replaceChildren(...(call ? [facts(call), ...payloads(call)] : [])),
});

/** @param {string} id */
export function inspect(id) {
  inspectedId = id;
  inspected.reset();
}

/** @param {Call} call */
function facts(call) {
  const all = {
    Id: call.id,
    Started: clock(call.startedAt),
    Call: `${call.module} ${call.method}`,
    Connection: call.connection,
    By: callerOf(call),
    Run: call.run,
    Outcome: outcomeOf(call),
    Error: call.error?.message,
    Sent: call.dispatched ? "yes" : "no: the module never saw it",
    Took: timeSpent(call),
  };
  const pairs = Object.entries(all).flatMap(([term, text]) =>
    text ? [element("dt", "", term), element("dd", term === "Error" ? "bad" : "", text)] : [],
  );
  return element("dl", "", ...pairs);
}

/** @param {Call} call */
function timeSpent({ timings: { totalMs, waitingMs, limiterMs, refreshMs, moduleMs } }) {
  const parts = Object.entries({
    "waiting for the module": waitingMs,
    "waiting for the limits": limiterMs,
    "refreshing the credential": refreshMs,
    "in the module": moduleMs,
    "in lf": totalMs - waitingMs - limiterMs - refreshMs - moduleMs,
  });
  const spent = parts.filter(([, ms]) => ms >= 0.001);
  const lines = spent.map(([what, ms]) => `${duration(ms / 1000)} ${what}`);
  return [`${duration(totalMs / 1000)} in all`, ...lines].join("\n");
}

/** @param {Call} call */
function payloads({ params, result, command, internal }) {
  if (!params) {
    const why = internal ? "lf made this call for itself" : "nothing was capturing when it began";
    return [element("p", "dim", `Its params and result were not kept, because ${why}.`)];
  }
  return [
    ...block("Params", captured(params)),
    ...(result ? block("Answer", captured(result)) : []),
    ...(command ? block("Command", command, copyButton(command)) : []),
  ];
}

/** @param {Captured} value */
const captured = ({ text, bytes, cut }) =>
  cut ? `${text}… (${size(bytes)} in all)` : readable(text);

/**
 * @param {string} title
 * @param {string} text
 * @param {Element[]} controls
 */
const block = (title, text, ...controls) => [
  element("div", "head", element("h3", "", title), ...controls),
  element("div", "text", text),
];

/** @param {string} command */
function copyButton(command) {
  const button = smallButton();
  button.append("Copy as lf call");
  guard(button, async () => {
    if (!isSecureContext) throw new Error("A page on plain HTTP cannot copy. Select the line.");
    await navigator.clipboard.writeText(command);
    notify("Copied", "good");
  });
  return button;
}
