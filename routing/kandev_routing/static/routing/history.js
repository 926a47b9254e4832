/** `m` presses Monitor, and `f` File it: in the row that has the focus, or on a record's own page. */

import { find, on } from "/static/workbench/dom.js";

document.addEventListener("keydown", ({ key, target, repeat, ctrlKey, metaKey, altKey }) => {
  if (!["m", "f"].includes(key) || repeat || ctrlKey || metaKey || altKey) return;
  if (!(target instanceof Element) || target.closest("input, select, dialog")) return;
  const row = target.closest(".entries > li") ?? document.querySelector("#record");
  const button = row?.querySelector(`[aria-keyshortcuts="${key}"]`);
  if (button instanceof HTMLElement) button.click();
});

// The button is about to go, and the focus should stay in its row.
on(document, "click", ".row-actions [aria-keyshortcuts]", (button) => find("[data-checks]", button.parentElement ?? document).focus());
