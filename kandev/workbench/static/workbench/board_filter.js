/** The board's filter. It is part of the address, so a reload and the live updates keep it. */

import { find } from "./dom.js";

const TYPING_MS = 150;

const board = find("#board");
const box = find("#board-filter input", document, HTMLInputElement);
let timer = 0;

function apply() {
  clearTimeout(timer);
  // Without the columns' page numbers, which were those of another list.
  const query = box.value.trim() ? `?${new URLSearchParams({ q: box.value.trim() })}` : "";
  history.replaceState(null, "", location.pathname + query);
  board.dataset.live = board.dataset.live?.split("?")[0] + query;
  document.dispatchEvent(new Event("workspace-changed"));
}

box.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(apply, TYPING_MS);
});
box.form?.addEventListener("submit", (event) => {
  event.preventDefault();
  apply();
});
document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  box.select();
});
