// Buttons that change something. One gesture runs a button's work once.

import { element, messageOf, notify } from "./dom.js";
import { refreshAll } from "./feed.js";

/** Work can end between the two presses of a double press, so its button then stays busy this long. */
const REST_MS = 500;

/**
 * Runs `work` when `button` is pressed and is not busy, and shows any error. A busy button gets
 * `aria-disabled`, because `disabled` would remove its focus.
 * @param {HTMLButtonElement} button
 * @param {() => Promise<void>} work
 */
export function guard(button, work) {
  button.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    // The second click of a double click may land on the button of a row that has just moved up.
    if (event.detail > 1 || button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    await work().catch((error) => notify(messageOf(error), "bad"));
    refreshAll();
    await rest(button);
    button.ariaDisabled = null;
  });
}

/**
 * Resolves when another press can be taken as meant: after a moment, or once the form is edited.
 * @param {HTMLButtonElement} button
 */
function rest(button) {
  const signal = AbortSignal.timeout(REST_MS);
  return new Promise((resolve) => {
    signal.addEventListener("abort", resolve);
    button.form?.addEventListener("input", resolve, { signal });
  });
}

export const smallButton = () => Object.assign(element("button", "small"), { type: "button" });
