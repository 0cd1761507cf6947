// The call console: pick a request from the catalog, edit it, and send it.

/** @import { Draft } from "./drafts.js" */

import { ask, parse, route, send } from "./api.js";
import { busy, byId, element, messageOf, moduleChoice, show } from "./dom.js";
import { drafts } from "./drafts.js";
import { indented, span } from "./format.js";

const form = byId("call-form", HTMLFormElement);
const module = byId("call-module", HTMLSelectElement);
const choice = byId("call-choice", HTMLSelectElement);
const body = byId("call-body", HTMLTextAreaElement);
const using = byId("call-using", HTMLInputElement);
const summary = byId("call-summary", HTMLElement);
const answer = byId("call-answer", HTMLElement);
/** @type {Draft[]} */
let offered = [];

export const offerCalls = moduleChoice(module, false);

const usingQuery = () => (using.value.trim() ? route`?using=${using.value.trim()}` : "");

/** @param {Draft[]} all */
function offer(all) {
  const groups = [...Map.groupBy(all, (it) => it.group)];
  offered = groups.flatMap(([, members]) => members);
  choice.replaceChildren(
    ...groups.map(([label, members]) =>
      Object.assign(element("optgroup", "", ...members.map((it) => new Option(it.label))), {
        label,
      }),
    ),
  );
}

function fill() {
  body.value = indented(offered[choice.selectedIndex]?.body ?? {});
}

/** Keeps the call that is chosen, and what has been typed for it. */
async function readCatalog() {
  const name = module.value;
  if (!name) return;
  try {
    const catalog = await ask(route`modules/${name}/catalog` + usingQuery());
    if (name !== module.value) return;
    const chosen = Math.max(choice.selectedIndex, 0);
    offer(drafts(name, catalog));
    choice.selectedIndex = Math.min(chosen, offered.length - 1);
  } catch (error) {
    if (name === module.value) show(summary, `No catalog: ${messageOf(error)}`, "bad");
  }
}

async function call() {
  const draft = offered[choice.selectedIndex];
  if (!draft) return;
  const started = performance.now();
  show(summary, "Sending…", "dim");
  answer.hidden = true;
  try {
    const request = parse(body.value);
    const text = await (draft.path.startsWith("actions/")
      ? send(draft.path, JSON.stringify({ using: using.value.trim() || undefined, ...request }))
      : send(draft.path + usingQuery(), body.value));
    const reply = parse(text);
    const outcome = reply.status ?? (reply.ok ? "ok" : reply.error.code);
    const isGood = reply.ok || reply.status === "success";
    show(
      summary,
      `${outcome} in ${span((performance.now() - started) / 1000)}`,
      isGood ? "good" : "bad",
    );
    show(answer, indented(reply));
    answer.hidden = false;
  } catch (error) {
    show(summary, messageOf(error), "bad");
  }
}

module.addEventListener("change", () => {
  show(summary, "");
  offer(drafts(module.value));
  fill();
  readCatalog();
});
using.addEventListener("change", readCatalog);
choice.addEventListener("change", fill);
body.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  busy(byId("call-send", HTMLElement), call);
});
