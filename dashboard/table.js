// The page's tables. Every part of a row is computed from its item at each refresh, so none can
// go out of date, and the row's elements are reused, so they keep the focus.

import { guard, smallButton } from "./buttons.js";
import { element, keyedList, notify, show } from "./dom.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => string | undefined} text
 * @property {"name" | "number" | "state" | "name code"} [kind] A name may be long, and wraps.
 * @property {(item: T) => string | undefined} [tone]
 */

/**
 * A line below a row's cells, which is shown while it has text.
 * @template T
 * @typedef {{ className: string, text: (item: T) => string | false | undefined }} Note
 */

/**
 * A row's button. It either shows something, or changes something and returns a notice.
 * @template T
 * @typedef {object} Action
 * @property {string | ((item: T) => string)} verb
 * @property {(item: T) => unknown} [when] Whether the row has the button.
 * @property {(item: T) => void} [view]
 * @property {(item: T) => Promise<string>} [change]
 */

/**
 * @template T
 * @typedef {object} Layout
 * @property {(item: T) => string} name Tells rows apart, for refreshes and for screen readers.
 * @property {Column<T>[]} columns
 * @property {Note<T>[]} [notes]
 * @property {Action<T>[]} [actions]
 * @property {string} [empty] What to say when there are no items.
 */

/**
 * @template T
 * @param {HTMLElement} parent
 * @param {Layout<T>} layout
 * @returns {(items?: T[]) => void} A function that shows items. Without a list, it shows nothing.
 */
export function table(parent, layout) {
  const titles = layout.columns.map(({ title, kind }) => element("th", kind ?? "", title));
  const actions = element("th", "", element("span", "unseen", "Actions"));
  const [body, none] = [element("tbody", ""), element("p", "none")];
  const node = element("table", "", element("thead", "", element("tr", "", ...titles, actions)));
  const widths = layout.columns.map(({ kind }) =>
    kind?.startsWith("name") ? "var(--name)" : "auto",
  );
  node.style.gridTemplateColumns = `${widths.join(" ")} auto`;
  node.append(body);
  parent.append(node, none);
  const fill = keyedList(body, layout.name, (item) => row(layout, item));
  return (items) => {
    fill(items ?? []);
    show(none, items?.length === 0 ? (layout.empty ?? "") : "");
  };
}

/**
 * @template T
 * @param {Layout<T>} layout
 * @param {T} item
 */
function row({ name, columns, notes = [], actions = [] }, item) {
  const cells = columns.map(({ title }) => {
    const cell = element("td", "");
    cell.dataset.title = title;
    return cell;
  });
  const lines = notes.map(({ className }) => element("td", `note ${className}`));
  const buttons = actions.map(({ view, change }) => {
    const button = smallButton();
    if (view) button.addEventListener("click", () => view(item));
    if (change) guard(button, async () => notify(await change(item), "good"));
    return button;
  });
  return {
    node: element("tr", "", ...cells, element("td", "actions", ...buttons), ...lines),
    /** @param {T} newest */
    update(newest) {
      item = newest;
      columns.forEach(({ text, kind, tone }, index) => {
        show(cells[index], text(item) ?? "", `${kind ?? ""} ${tone?.(item) ?? ""}`);
      });
      notes.forEach(({ text }, index) => {
        show(lines[index], text(item) || "");
      });
      actions.forEach(({ verb, when }, index) => {
        const label = typeof verb === "string" ? verb : verb(item);
        show(buttons[index], label);
        buttons[index].ariaLabel = `${label} ${name(item)}`;
        buttons[index].hidden = when !== undefined && !when(item);
      });
    },
  };
}

/**
 * Like `table`, but each row also has a text that is not in the page until its button asks for it.
 * Clearing the table hides every text again.
 * @template T
 * @param {HTMLElement} parent
 * @param {Layout<T>} layout
 * @param {(item: T) => string} hiddenText
 * @returns {(items?: T[]) => void}
 */
export function revealingTable(parent, layout, hiddenText) {
  const { name, notes = [], actions = [] } = layout;
  /** @type {Set<string>} */
  const revealed = new Set();
  /** @type {T[] | undefined} */
  let shown;
  /** @type {Action<T>} */
  const toggle = {
    verb: (item) => (revealed.has(name(item)) ? "Hide" : "Show"),
    view(item) {
      if (!revealed.delete(name(item))) revealed.add(name(item));
      fill(shown);
    },
  };
  /** @type {Note<T>} */
  const note = { className: "code", text: (item) => revealed.has(name(item)) && hiddenText(item) };
  const fill = table(parent, { ...layout, notes: [...notes, note], actions: [toggle, ...actions] });
  return (items) => {
    if (!items) revealed.clear();
    shown = items;
    fill(items);
  };
}

/** @type {Record<string, string>} */
const TONES = {
  ready: "good",
  completed: "good",
  done: "good",
  open: "good",
  subscribed: "good",
  starting: "warn",
  stopping: "warn",
  subscribing: "warn",
  pending: "warn",
  retrying: "warn",
  backoff: "bad",
  failed: "bad",
  dead: "bad",
  refused: "bad",
};

/** @type {Column<{ state: string }>} */
export const STATE = {
  title: "State",
  kind: "state",
  text: ({ state }) => state,
  tone: ({ state }) => TONES[state] ?? "dim",
};

/** @type {Note<{ error?: string }>} */
export const ERROR = { className: "bad", text: ({ error }) => error };
