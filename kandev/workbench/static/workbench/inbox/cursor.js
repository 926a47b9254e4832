/** Going from item to item. The address names the open one, so that Back returns to it. */

import { find, on } from "../dom.js";
import { isNarrow, pane, showTask, task } from "./pane.js";
import { current, focusRow, neighbour, removeRows, rowNamed, rowOf, rows, setCurrent } from "./rows.js";

const inbox = find("#inbox");
const isOpen = () => "open" in inbox.dataset;

/**
 * @param {HTMLElement | undefined} row
 * @param {boolean} [opens] On a narrow screen, whether the pane takes the list's place.
 */
export function goTo(row, opens = isOpen()) {
  const [id, wasOpen] = [row?.dataset.task ?? "", isOpen()];
  const shows = Boolean(id) && (opens || !isNarrow());
  setCurrent(row?.dataset.key ?? "");
  showTask(shows ? id : "", neighbour(1, ".first [data-task]")?.dataset.task);
  inbox.toggleAttribute("data-open", shows);
  const address = `/${location.search}${shows ? `#${id}` : ""}`;
  if (shows && !wasOpen && isNarrow()) history.pushState({ overList: true }, "", address);
  else history.replaceState(shows ? history.state : null, "", address);
  if (shows && isNarrow()) find("#detail-body").focus({ preventScroll: true });
  else focusRow();
}

/** @param {1 | -1} by */
export function step(by) {
  const row = neighbour(by, isOpen() && isNarrow() ? "[data-task]" : ".row");
  if (row) goTo(row);
}

/** @param {string[]} keys These have had their answers. If the open item is among them, go to the next that waits. */
export function clear(keys) {
  removeRows(keys);
  if (!keys.includes(current)) return;
  const among = ".first [data-task]";
  goTo(neighbour(1, among) ?? rows().find((row) => row.matches(among)));
}

export function backToList() {
  if (!isNarrow() || !isOpen()) focusRow();
  else if (history.state?.overList) history.back();
  else goTo(rowNamed(current), false);
}

on(inbox, "click", ".row[data-task] a.title", (link, event) => {
  // A second press on the open item goes on to its task's page.
  const isAgain = event.detail !== 1 && rowOf(link).dataset.task === task;
  if (event.ctrlKey || event.metaKey || event.shiftKey || isAgain) return;
  event.preventDefault();
  goTo(rowOf(link), true);
});
find("#back").addEventListener("click", backToList);
find("#next").addEventListener("click", () => (neighbour(1, "[data-task]") ? step(1) : backToList()));
pane.addEventListener("lost", () => goTo(undefined));
addEventListener("popstate", () => goTo(rowNamed(location.hash.slice(1) || current), Boolean(location.hash)));

/** Open the item that the address names or, where there is room for it, the first. */
export function start() {
  const first = isNarrow() ? undefined : rows().find((row) => row.matches(".first [data-task]"));
  const row = rowNamed(location.hash.slice(1)) ?? first;
  // Already open, so that no second entry is added to the history.
  if (row) inbox.toggleAttribute("data-open", true);
  if (row) goTo(row);
}
