/** Outcomes, told through the frame's status region without moving focus. */

import { element, find } from "./dom.js";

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
    const button = element("button", { type: "button", className: "button small" }, action.label);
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

/** @param {unknown} error */
export function announceError(error) {
  announce(error instanceof Error ? error.message : String(error), { error: true });
}

/**
 * For screen readers alone, when the outcome is plain to see.
 * @param {string} text
 */
export function speak(text) {
  find("#spoken").replaceChildren(element("p", {}, text));
}
