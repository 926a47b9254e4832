/** The list: its current row and its selection. Both go by key, so a live update never puts another task under them. */

import { flagTitle, notify } from "../alerts.js";
import { find, findAll, on } from "../dom.js";
import { format, gettext, ngettext } from "../i18n.js";

const [list, scroller] = [find("#rows"), find("#scroller")];
export const rows = () => findAll(".row", list);
/** @param {Element} part */
export const rowOf = (part) => /** @type {HTMLElement} */ (part.closest(".row"));
/** @param {string} key */
export const rowNamed = (key) => rows().find((row) => row.dataset.key === key);
/** @type {(row: Element, selector: string) => string} */
const textOf = (row, selector) => row.querySelector(selector)?.textContent?.trim() ?? "";

// The current row

export let current = "";
/** The keys in order, as they were when the current row was last among them. @type {string[]} */
let order = [];

/** @param {string} key */
export function setCurrent(key) {
  current = key;
  draw();
}

export function focusRow() {
  const row = rowNamed(current);
  row?.scrollIntoView({ block: "nearest" });
  row?.querySelector("a")?.focus({ preventScroll: true });
}

/**
 * Find the nearest row after or before the current one, even if that one has left the list.
 * @param {1 | -1} by
 * @param {string} [among] A selector.
 */
export function neighbour(by, among = ".row") {
  const at = order.indexOf(current);
  const keys = at < 0 ? rows().map((row) => row.dataset.key ?? "") : by > 0 ? order.slice(at + 1) : order.slice(0, at).reverse();
  return keys.map(rowNamed).find((row) => row?.matches(among));
}

/** @param {string[]} keys Their requests have gone through, so the server is about to leave them out too. */
export function removeRows(keys) {
  for (const key of keys) {
    selected.delete(key);
    rowNamed(key)?.remove();
  }
  draw();
  refreshRows();
}

export const refreshRows = () => list.dispatchEvent(new Event("outdated"));

// The selection

/** @typedef {{task: string, title: string, workspace: string, state?: string}} Picked */

/** Each with the state that its row had when it was picked, which is the one that an approval names. @type {Map<string, Picked>} */
export const selected = new Map();

/** @type {(row: HTMLElement, isPicked: boolean) => void} */
export function pick(row, isPicked) {
  const { task, workspace = "", approves } = row.dataset;
  if (task && !isPicked) selected.delete(task);
  else if (task && !selected.has(task)) selected.set(task, { task, title: textOf(row, ".title"), workspace, state: approves });
  draw();
}

export function deselect() {
  selected.clear();
  draw();
}

on(list, "change", ".pick input", (box) => pick(rowOf(box), box.matches(":checked")));
find("#deselect").addEventListener("click", deselect);

function draw() {
  const all = rows();
  const keys = all.map((row) => row.dataset.key ?? "");
  if (keys.includes(current) || !order.includes(current)) order = keys;
  for (const key of selected.keys()) if (!keys.includes(key)) selected.delete(key);
  // The list is one stop for Tab.
  const stop = keys.includes(current) ? current : keys[0];
  for (const row of all) {
    const [link, box] = [find("a", row), row.querySelector("input")];
    link.ariaCurrent = row.dataset.key === current ? "true" : null;
    for (const control of [link, box]) if (control) control.tabIndex = row.dataset.key === stop ? 0 : -1;
    if (box) box.checked = selected.has(row.dataset.key ?? "");
  }
  find("#selection").hidden = !selected.size;
  find("#selected-count").textContent = format(ngettext("%(count)s selected", "%(count)s selected", selected.size), { count: selected.size });
  const group = rowNamed(current)?.closest(".first") ? ".first [data-task]" : "#others [data-task]";
  const tasks = all.filter((row) => row.matches(group)).map((row) => row.dataset.key);
  find("#place").textContent = tasks.includes(current) ? `${tasks.indexOf(current) + 1}/${tasks.length}` : "";
  offset = rowNamed(current)?.offsetTop;
}

// Live updates

/** Where the current row was before an update. @type {number | undefined} */
let offset;
/** @type {Set<string | undefined> | undefined} */
let known;

function report() {
  const waiting = findAll(".first .row", list);
  for (const row of waiting) {
    if (known && !known.has(row.dataset.key)) notify(textOf(row, ".top .badge") || gettext("Ready for review"), textOf(row, ".title"));
  }
  known = new Set(waiting.map((row) => row.dataset.key));
  const count = Number(find("[data-count]", list).dataset.count);
  flagTitle(count ? `(${count})` : "");
}

list.addEventListener("refreshed", () => {
  const before = offset;
  draw();
  // Rows that come or go above the current one leave it where it is on the screen.
  if (before !== undefined && offset !== undefined && scroller.scrollTop) scroller.scrollTop += offset - before;
  report();
});

// Turning a page keeps the open item and the reply.
on(list, "click", "#rest, .pagination a", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { search } = new URL(link.getAttribute("href") ?? "", location.href);
  history.replaceState(history.state, "", `/${search}${location.hash}`);
  list.dataset.live = `/inbox/rows${search}`;
  if (link.closest("nav")) scroller.scrollTop = 0;
  refreshRows();
});

draw();
report();
