// The call console: pick a request from the catalog, edit it, and send it.

/** @import { Draft } from "./drafts.js" */
/** @import { Catalog, Status } from "./types.js" */

import { change, fetchJson, parse, query, route } from "./api.js";
import { guard } from "./buttons.js";
import { byId, element, messageOf, moduleSelect, show } from "./dom.js";
import { drafts } from "./drafts.js";
import { feed } from "./feed.js";
import { duration, indented } from "./format.js";

const module = byId("call-module", HTMLSelectElement);
const choice = byId("call-choice", HTMLSelectElement);
const body = byId("call-body", HTMLTextAreaElement);
const using = byId("call-using", HTMLInputElement);
const button = byId("call-send", HTMLButtonElement);
const summary = byId("call-summary", HTMLElement);
const answer = byId("call-answer", HTMLElement);
const setModules = moduleSelect(module, false);

/** @type {Draft[]} */
let listed = [];
/** The body as it was filled in, which shows whether it has been edited. */
let filledBody = "";
/** What the catalog was last read under. `pids` are those of the module when it was last ready. */
let seen = { module: "", pids: "", rest: "" };

const catalog = feed({
  view: byId("call-request", HTMLElement),
  /** @returns {Promise<Catalog | undefined>} */
  async read(signal) {
    const path = route`modules/${module.value}/catalog` + query({ using: using.value.trim() });
    if (!module.value) return undefined;
    return fetchJson(path, { signal, isSlow: true }).catch((error) => {
      throw Object.assign(error, { message: `No catalog: ${error.message}` });
    });
  },
  draw: (catalog) => listDrafts(module.value ? drafts(module.value, catalog) : []),
});

/**
 * Keeps the selected call and its edited body, if the call is still offered.
 * @param {Draft[]} all
 */
function listDrafts(all) {
  const groups = [...Map.groupBy(all, (draft) => draft.group)];
  const [before, chosen] = [listed, listed[choice.selectedIndex]];
  listed = groups.flatMap(([, members]) => members);
  if (indented(listed) === indented(before)) return;
  choice.replaceChildren(
    ...groups.map(([label, members]) => {
      const options = members.map((draft) => new Option(draft.label));
      return Object.assign(element("optgroup", "", ...options), { label });
    }),
  );
  const index = listed.findIndex(
    ({ label, path }) => label === chosen?.label && path === chosen.path,
  );
  choice.selectedIndex = Math.max(index, 0);
  if (index < 0 || body.value === filledBody) fillBody();
}

function fillBody() {
  filledBody = indented(listed[choice.selectedIndex]?.body ?? {});
  body.value = filledBody;
}

/**
 * Lists the modules, and reads the catalog again whenever it may have changed. A module that goes
 * idle has not changed, and reading its catalog would start it.
 * @param {Status} status
 */
export function showConsole({ pid, reloads, modules }) {
  setModules(modules.filter(({ kind }) => kind !== "core").map(({ name }) => name));
  const selected = modules.find(({ name }) => name === module.value);
  if (!selected) return;
  const before = seen;
  const pids = selected.state === "ready" ? selected.pids.join() : before.pids;
  seen = {
    module: selected.name,
    pids,
    rest: [pid, reloads, selected.restarts, !selected.error].join(),
  };
  const hasChanged = seen.pids !== before.pids || seen.rest !== before.rest;
  if (hasChanged && seen.module === before.module) catalog.refresh();
}

/** @param {Draft} draft */
function submit({ path }) {
  const [request, connection] = [parse(body.value), using.value.trim()];
  if (path.startsWith("actions/"))
    return change(path, { body: JSON.stringify({ using: connection || undefined, ...request }) });
  const options = { body: body.value, headers: { prefer: "fill" } };
  return change(path + query({ using: connection }), options);
}

/** The summary names the module, since another may be selected by the time of the answer. */
async function call() {
  const [draft, name, started] = [listed[choice.selectedIndex], module.value, performance.now()];
  if (!draft) return;
  show(summary, `${name}: sending…`, "dim");
  answer.hidden = true;
  try {
    const reply = await submit(draft);
    const outcome = reply.status ?? (reply.ok ? "ok" : reply.error.code);
    const succeeded = reply.ok || reply.status === "success";
    const elapsed = duration((performance.now() - started) / 1000);
    show(summary, `${name}: ${outcome} in ${elapsed}`, succeeded ? "good" : "bad");
    show(answer, indented(reply));
    answer.hidden = false;
  } catch (error) {
    show(summary, `${name}: ${messageOf(error)}`, "bad");
  }
}

module.addEventListener("change", catalog.reset);
using.addEventListener("change", catalog.refresh);
choice.addEventListener("change", fillBody);
byId("call-form", HTMLElement).addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  if (event.repeat && event.target === using) event.preventDefault();
  if (!event.repeat && event.target === body && (event.ctrlKey || event.metaKey)) button.click();
});
guard(button, call);
