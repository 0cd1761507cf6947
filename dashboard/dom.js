// DOM helpers. Data from the host is always inserted as text, never parsed as markup.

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
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/**
 * Sets an element's text only if it has changed, so that a text selection survives a refresh.
 * @param {Element} target
 * @param {string} text
 * @param {string} [className]
 */
export function show(target, text, className = target.className) {
  if (target.textContent !== text) target.textContent = text;
  target.className = className;
}

/**
 * Returns a function that renders one child of `parent` per item, in order. A child is reused while
 * its key exists.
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
 * Runs `draw`, which may move, hide or remove the focused element. The focus stays on that element,
 * or else on the nearest one around it, from where Tab goes on.
 * @param {() => void} draw
 */
export function keepingFocus(draw) {
  const around = [];
  for (let node = document.activeElement; node; node = node.parentElement) around.push(node);
  draw();
  const nearest = around.find((node) => node.checkVisibility());
  if (!(nearest instanceof HTMLElement) || nearest === document.activeElement) return;
  if (nearest.tabIndex < 0) nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

/**
 * Returns a function that lists modules in `select`, and emits `change` if the selection moves.
 * @param {HTMLSelectElement} select
 * @param {boolean} includeAll Whether to begin with an "All" option, whose value is empty.
 * @returns {(names: string[]) => void}
 */
export function moduleSelect(select, includeAll) {
  const fill = keyedList(select, String, (name) => ({ node: new Option(name || "All", name) }));
  return (names) => {
    const before = select.value;
    fill(includeAll ? ["", ...names] : names);
    if (select.value !== before) select.dispatchEvent(new Event("change"));
  };
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let noticeTimer;

/**
 * Shows a notice in the corner of the page for a few seconds.
 * @param {string} text
 * @param {"good" | "bad"} tone
 */
export function notify(text, tone) {
  const notice = byId("notice", HTMLElement);
  show(notice, text, tone);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => show(notice, ""), tone === "bad" ? 15_000 : 5000);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
