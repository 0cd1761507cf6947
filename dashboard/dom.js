// Building the page. Whatever comes from the host goes in as text: nothing here parses markup.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new TypeError(`#${id} is no ${type.name}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Leaves alone what has not changed, so that a selection in it lasts.
 * @param {Element} target
 * @param {string} text
 * @param {string} [className]
 */
export function show(target, text, className = target.className) {
  if (target.textContent !== text) target.textContent = text;
  target.className = className;
}

/**
 * Keeps one child of `parent` for each item, in order. A child stays, with any focus in it, for as
 * long as its key does.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => { node: Element, update?: (item: T) => void }} make
 * @returns {(items: T[]) => void}
 */
export function keyedList(parent, keyOf, make) {
  /** @type {Map<string, ReturnType<typeof make>>} */
  let rows = new Map();
  return (items) => {
    const before = rows;
    rows = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? make(item)]));
    for (const [key, { node }] of before) if (!rows.has(key)) node.remove();
    items.forEach((item, index) => {
      const row = rows.get(keyOf(item));
      row?.update?.(item);
      if (row && parent.children[index] !== row.node)
        parent.insertBefore(row.node, parent.children[index] ?? null);
    });
  };
}

/**
 * Keeps a list of modules in a `select`, which is sent `change` whenever that changes its value.
 * @param {HTMLSelectElement} select
 * @param {boolean} hasAll Whether its first choice, the empty one, is all of them.
 * @returns {(names: string[]) => void}
 */
export function moduleChoice(select, hasAll) {
  const fill = keyedList(select, String, (name) => ({ node: new Option(name || "All", name) }));
  return (names) => {
    const before = select.value;
    fill(hasAll ? ["", ...names] : names);
    if (select.value !== before) select.dispatchEvent(new Event("change"));
  };
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let fading;

/**
 * Says something in the corner of the page, for a while.
 * @param {string} text
 * @param {"good" | "bad"} tone
 */
export function notify(text, tone) {
  const notice = byId("notice", HTMLElement);
  show(notice, text, tone);
  clearTimeout(fading);
  fading = setTimeout(() => show(notice, ""), tone === "bad" ? 15_000 : 5000);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Runs `work` unless `control` is busy with it already, and tells of its failure. A busy control
 * is not `disabled`, which would take the focus from it.
 * @param {Element} control
 * @param {() => Promise<void>} work
 */
export async function busy(control, work) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = "true";
  await work().catch((error) => notify(messageOf(error), "bad"));
  control.ariaDisabled = null;
}

/**
 * @param {string} verb
 * @param {string} object What it acts on, for those who do not see its row.
 * @param {() => Promise<string>} act Gives what to say when it is done.
 */
export function actionButton(verb, object, act) {
  const button = element("button", "small", verb);
  button.type = "button";
  button.ariaLabel = `${verb} ${object}`;
  button.addEventListener("click", () => busy(button, async () => notify(await act(), "good")));
  return button;
}
