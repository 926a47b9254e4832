/** `m` presses Monitor: in the row that has the focus, or on a record's own page. */

import { find, on } from "/static/workbench/dom.js";

const MONITOR = '[aria-keyshortcuts="m"]';

document.addEventListener("keydown", ({ key, target, repeat, ctrlKey, metaKey, altKey }) => {
  if (key !== "m" || repeat || ctrlKey || metaKey || altKey) return;
  if (!(target instanceof Element) || target.closest("input, select, dialog")) return;
  const button = (target.closest(".entries > li") ?? document.querySelector("#record"))?.querySelector(MONITOR);
  if (button instanceof HTMLElement) button.click();
});

// The button is about to go, and the focus should stay in its row.
on(document, "click", MONITOR, (button) => find("[data-checks]", button.parentElement ?? document).focus());
