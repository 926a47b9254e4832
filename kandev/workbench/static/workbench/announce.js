/** Outcomes, told through the frame's status region without moving focus. */

import { element, find, findAll } from "./dom.js";

const SHOWN_AT_ONCE = 3;

/**
 * Show a short message and have screen readers speak it.
 * @param {string} text
 * @param {{error?: boolean, action?: {label: string, run: () => unknown}}} [options]
 */
export function announce(text, { error = false, action } = {}) {
  const region = find("#toasts");
  const toast = element("div", { className: error ? "toast error" : "toast" }, element("span", {}, text));
  if (action) {
    const button = element("button", { type: "button", className: "button small", title: "Ctrl+Z" }, action.label);
    button.addEventListener("click", () => {
      toast.remove();
      action.run();
    });
    toast.append(button);
  }
  region.append(toast);
  if (region.children.length > SHOWN_AT_ONCE) region.firstElementChild?.remove();
  const timer = setInterval(
    () => {
      if (toast.matches(":hover, :focus-within")) return;
      toast.remove();
      clearInterval(timer);
    },
    error || action ? 10_000 : 4000,
  );
}

// The button is many tab stops away, so a message's action (Undo) has the usual key, outside of text fields.
document.addEventListener("keydown", (event) => {
  const typing = document.activeElement?.matches("textarea, input:not([type=checkbox])");
  if (event.key === "z" && (event.ctrlKey || event.metaKey) && !typing) findAll("#toasts button").at(-1)?.click();
});

/** @param {unknown} error */
export function announceError(error) {
  announce(error instanceof Error ? error.message : String(error), { error: true });
}

/**
 * Announce to screen readers only, for an outcome that is plain to see.
 * @param {string} text
 */
export function speak(text) {
  find("#spoken").replaceChildren(element("p", {}, text));
}
