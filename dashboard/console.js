// The call console: pick a request from the catalog, edit it, and send it.

/** @import { Draft } from "./drafts.js" */

import { fetchJson, parse, route, send } from "./api.js";
import { busy, byId, element, messageOf, moduleSelect, show } from "./dom.js";
import { drafts } from "./drafts.js";
import { duration, indented } from "./format.js";

const form = byId("call-form", HTMLFormElement);
const module = byId("call-module", HTMLSelectElement);
const choice = byId("call-choice", HTMLSelectElement);
const body = byId("call-body", HTMLTextAreaElement);
const using = byId("call-using", HTMLInputElement);
const summary = byId("call-summary", HTMLElement);
const answer = byId("call-answer", HTMLElement);
/** @type {Draft[]} */
let listedDrafts = [];

export const setCallModules = moduleSelect(module, false);

const usingQuery = () => (using.value.trim() ? route`?using=${using.value.trim()}` : "");

/** @param {Draft[]} all */
function listDrafts(all) {
  const groups = [...Map.groupBy(all, (draft) => draft.group)];
  listedDrafts = groups.flatMap(([, members]) => members);
  choice.replaceChildren(
    ...groups.map(([label, members]) => {
      const options = members.map((draft) => new Option(draft.label));
      return Object.assign(element("optgroup", "", ...options), { label });
    }),
  );
}

function fillBody() {
  body.value = indented(listedDrafts[choice.selectedIndex]?.body ?? {});
}

/** Reloads the catalog, but keeps the selected call and its edited body. */
async function readCatalog() {
  const name = module.value;
  if (!name) return;
  try {
    const catalog = await fetchJson(route`modules/${name}/catalog` + usingQuery());
    if (name !== module.value) return;
    const chosen = Math.max(choice.selectedIndex, 0);
    listDrafts(drafts(name, catalog));
    choice.selectedIndex = Math.min(chosen, listedDrafts.length - 1);
  } catch (error) {
    if (name === module.value) show(summary, `No catalog: ${messageOf(error)}`, "bad");
  }
}

async function call() {
  const draft = listedDrafts[choice.selectedIndex];
  if (!draft) return;
  const started = performance.now();
  show(summary, "Sending…", "dim");
  answer.hidden = true;
  try {
    const request = parse(body.value);
    const text = await (draft.path.startsWith("actions/")
      ? send(draft.path, JSON.stringify({ using: using.value.trim() || undefined, ...request }))
      : send(draft.path + usingQuery(), body.value, { headers: { prefer: "fill" } }));
    const reply = parse(text);
    const outcome = reply.status ?? (reply.ok ? "ok" : reply.error.code);
    const succeeded = reply.ok || reply.status === "success";
    const elapsed = duration((performance.now() - started) / 1000);
    show(summary, `${outcome} in ${elapsed}`, succeeded ? "good" : "bad");
    show(answer, indented(reply));
    answer.hidden = false;
  } catch (error) {
    show(summary, messageOf(error), "bad");
  }
}

module.addEventListener("change", () => {
  show(summary, "");
  listDrafts(drafts(module.value));
  fillBody();
  readCatalog();
});
using.addEventListener("change", readCatalog);
choice.addEventListener("change", fillBody);
body.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  busy(byId("call-send", HTMLElement), call);
});
