/** Choosing lines of the open file, and quoting them into the prompt. */

import { find, findAll, on } from "/static/workbench/dom.js";
import { show } from "/static/workbench/task/panels.js";
import { addressOf } from "./place.js";

const view = find("#file-view");
const touch = matchMedia("(pointer: coarse)");
/** Where the choice began, and where it ends. Both are 0 while there is none. */
let [anchor, reach] = [0, 0];

const rows = () => findAll(".source > div", view);
const ends = () => [Math.min(anchor, reach), Math.max(anchor, reach)];
export const firstLine = () => ends()[0];
export const chosenLines = () => (anchor ? [...new Set(ends())].join("-") : "");

export function drawChoice() {
  const [all, [first, last]] = [rows(), ends()];
  for (const row of findAll(".chosen", view)) row.classList.remove("chosen");
  for (const row of anchor ? all.slice(first - 1, last) : []) row.classList.add("chosen");
  // The file is one stop for Tab.
  view.querySelector(".source [tabindex='0']")?.setAttribute("tabindex", "-1");
  (all[reach - 1] ?? all[0])?.firstElementChild?.setAttribute("tabindex", "0");
  view.querySelector("#quote-lines")?.toggleAttribute("hidden", !(view.querySelector(".chosen") && document.getElementById("composer")));
}

/** @param {string} lines As in the address. */
export function goToLines(lines) {
  const [, first = "0", last = first] = lines.match(/^([1-9]\d*)(?:-([1-9]\d*))?$/) ?? [];
  [anchor, reach] = [Number(first), Number(last)];
  drawChoice();
  const [row, pane] = [view.querySelector(".chosen"), find("#file-body")];
  if (row) pane.scrollTop += row.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 4;
}

/**
 * @param {number} from
 * @param {number} to
 */
function choose(from, to) {
  [anchor, reach] = [from, to];
  drawChoice();
  history.replaceState(null, "", addressOf(view.dataset.path ?? "", chosenLines()));
}

on(view, "click", ".source a", (link, event) => {
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const line = Number(link.textContent);
  // A finger has no Shift key, so its second tap ends the range.
  if (anchor && (event.shiftKey || (touch.matches && anchor === reach && line !== anchor))) choose(anchor, line);
  else if (anchor === line && reach === line) choose(0, 0);
  else choose(line, line);
});

on(view, "keydown", ".source a", (link, event) => {
  const from = Number(link.textContent);
  const to = { ArrowUp: from - 1, ArrowDown: from + 1 }[event.key];
  const row = to && rows()[to - 1];
  if (!row) return;
  event.preventDefault();
  choose(event.shiftKey ? anchor || from : to, to);
  find("a", row).focus();
});

// Selecting text chooses its lines.
document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  if (!selection || selection.isCollapsed) return;
  const [from, to] = [selection.anchorNode, selection.focusNode].map((node) => {
    const row = (node instanceof Element ? node : node?.parentElement)?.closest(".source > div");
    return Number(row?.firstElementChild?.textContent);
  });
  if (from && to && (from !== anchor || to !== reach)) choose(from, to);
});

on(view, "click", "#quote-lines", () => {
  const code = findAll(".chosen > code", view).map((line) => line.textContent).join("\n");
  const fence = "`".repeat((code.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), 3));
  show("talk");
  document.dispatchEvent(new CustomEvent("quote", { detail: { text: `${view.dataset.path}:${chosenLines()}\n${fence}\n${code}\n${fence}` } }));
});
