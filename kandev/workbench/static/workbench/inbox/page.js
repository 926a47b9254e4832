/** The inbox's keys. Each presses the control that a pointer would. */

import "./answers.js";
import "./selection.js";
import { find, findAll } from "../dom.js";
import { backToList, goTo, start, step } from "./cursor.js";
import { isInSight, pane, task } from "./pane.js";
import { current, deselect, pick, rowNamed, selected } from "./rows.js";

/** @param {string} selector */
const visible = (selector) => findAll(selector, pane).filter((each) => each.offsetParent);

/** @param {string} selector Press it, or on a narrow screen first open the item: nothing unseen is answered. */
function press(selector) {
  if (isInSight()) visible(selector)[0]?.click();
  else if (current) goTo(rowNamed(current), true);
}

/** @param {string} selector For one item, if none is selected. @param {string} many */
const forOneOrMany = (selector, many) => () => (selected.size && find(many).offsetParent ? find(many).click() : press(selector));

/** Go to the form of the agent's question, if it has asked one. */
function toQuestion() {
  const [field] = visible("[data-question] :is(input, textarea, select, button)");
  field?.focus();
  return Boolean(field);
}

/** @param {number} number From 1. */
function choose(number) {
  const choices = visible("[data-question] input:is([type=radio], [type=checkbox])");
  const control = (visible("[data-question]").length ? choices : visible("[data-option]"))[number - 1];
  if (choices.length) control?.focus();
  control?.click();
}

function toggle() {
  const row = rowNamed(current);
  if (!row) return step(1);
  pick(row, !selected.has(current));
  step(1);
}

function toggleGroup() {
  const group = rowNamed(current)?.parentElement;
  const all = group ? findAll("[data-task]", group) : [];
  const isWhole = all.every((row) => selected.has(row.dataset.key ?? ""));
  for (const row of all) pick(row, !isWhole);
}

function move() {
  const row = rowNamed(current);
  if (row && !selected.size) pick(row, true);
  if (!selected.size) return;
  if (!find("#move-selected").offsetParent) goTo(row, false);
  find("#move-selected").click();
  find("#move-menu button").focus();
}

/** @param {KeyboardEvent} event */
function scroll({ shiftKey }) {
  const body = find("#detail-body");
  body.scrollBy(0, body.clientHeight * (shiftKey ? -0.8 : 0.8));
}

const approve = forOneOrMany('[aria-keyshortcuts="a"], [data-option].primary', "#approve-selected");

/** @type {Record<string, (event: KeyboardEvent) => unknown>} */
const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  a: () => (!selected.size && toQuestion()) || approve(),
  r: () => toQuestion() || press("#open-reply"),
  c: () => (visible(".line:is(.added, .removed) > button")[0] ?? visible(".changed-file > summary")[0])?.focus(),
  t: () => press('[aria-keyshortcuts="t"]'),
  e: forOneOrMany("#archive", "#archive-selected"),
  x: toggle,
  X: toggleGroup,
  m: move,
  o: () => location.assign((visible("#open-task")[0] ?? rowNamed(current)?.querySelector("a"))?.getAttribute("href") ?? "#"),
  "?": () => find("#keys", document, HTMLDialogElement).showModal(),
  Escape: () => (selected.size && find("#selection").offsetParent ? deselect() : backToList()),
};
/** These have a meaning of their own elsewhere on the page. @type {typeof KEYS} */
const ON_A_ROW = { ArrowDown: KEYS.j, ArrowUp: KEYS.k, " ": scroll };
const REPEATING = ["j", "k", "ArrowDown", "ArrowUp", " "];
const DOUBLE_PRESS_MILLISECONDS = 400;
let last = { key: "", task: "", at: 0 };

/** @param {string} key Tell whether it is the second of a double press, and would answer an item that nobody has read. */
function isDoubled(key) {
  const before = last;
  last = { key, task, at: Date.now() };
  return /^[aet1-9]$/.test(key) && key === before.key && task !== before.task && last.at - before.at < DOUBLE_PRESS_MILLISECONDS;
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (!(target instanceof HTMLElement) || document.querySelector("dialog[open], :popover-open")) return;
  if (target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) {
    if (key === "Escape") find("#detail-body").focus();
    return;
  }
  const act = /^[1-9]$/.test(key) ? () => choose(Number(key)) : (KEYS[key] ?? (target.matches(".row a, body") ? ON_A_ROW[key] : undefined));
  if (!act) return;
  event.preventDefault();
  // A key that is held down would approve one task after another.
  if (event.repeat ? REPEATING.includes(key) : !isDoubled(key)) act(event);
});

document.addEventListener("summary-read", () => find("#away").remove());
start();
