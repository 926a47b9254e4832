/**
 * The queue of requests. Rows keep their order and stay until the page is left, so a key cannot land on another title.
 * Each action is sent once and answered as soon as it is saved. The server draws what has become of each row.
 */

import { announce, announceError } from "/static/workbench/announce.js";
import { element, find, findAll, keepingFocus, on } from "/static/workbench/dom.js";
import { Refusal, request } from "/static/workbench/http.js";
import { format, gettext } from "/static/workbench/i18n.js";

const POLL_MILLISECONDS = 5000;
const BUSY_POLL_MILLISECONDS = 700;
// A person needs about this long to notice that a button has moved.
const REACTION_MILLISECONDS = 500;

const list = find("#requests");
const rows = () => findAll("[data-task]", list);
/** @param {HTMLElement} inner */
const rowOf = (inner) => /** @type {HTMLElement} */ (inner.closest("[data-task]"));

// Actions

/** Rows whose action has had no answer yet. @type {Set<HTMLElement>} */
const unanswered = new Set();
/** Rows whose action has ended since the last refresh began, so that it cannot tell of them. @type {Set<HTMLElement>} */
const outdated = new Set();
/** Rows whose next outcome is announced. @type {Set<HTMLElement>} */
const followed = new Set();

/**
 * Send a button's action. Its row takes no other until the server has drawn it again.
 * @param {HTMLElement} button
 * @param {string} url
 * @param {object} [body]
 */
async function act(button, url, body) {
  const row = rowOf(button);
  if (button.ariaDisabled) return null;
  // Not `disabled`, which would take the focus away.
  for (const each of findAll("button", row)) each.ariaDisabled = "true";
  button.ariaPressed = "true";
  unanswered.add(row);
  try {
    return await request("POST", url, body);
  } catch (error) {
    const unknown = !(error instanceof Refusal) || ["OFFLINE", "INTERNAL_ERROR"].includes(error.code);
    if (unknown) announce(gettext("No answer came, so this may or may not be saved. Nothing is sent again."), { error: true });
    else announceError(error);
    return null;
  } finally {
    unanswered.delete(row);
    outdated.add(row);
    refresh();
  }
}

/** @type {(inner: HTMLElement, action: string) => string} */
const taskUrl = (inner, action) => `/api/queue/tasks/${rowOf(inner).dataset.task}/${action}`;

on(list, "click", "[data-library]", (button) => {
  followed.add(rowOf(button));
  act(button, taskUrl(button, "classify"), { library_id: Number(button.dataset.library), wait: false });
});

on(list, "click", "[data-monitors]", (button) => {
  followed.add(rowOf(button));
  act(button, `/api/routing/history/${button.dataset.monitors}/monitor`, { wait: false });
});

on(list, "click", "[data-refiles]", (button) => {
  followed.add(rowOf(button));
  act(button, `/api/routing/history/${button.dataset.refiles}/refile`, { library_id: Number(button.dataset.into) });
});

on(list, "click", "[data-dismisses]", async (button) => {
  const row = rowOf(button);
  if (!(await act(button, taskUrl(button, "cancel")))) return;
  const title = find("strong", row).textContent ?? "";
  const undo = { label: gettext("Undo"), run: () => request("POST", taskUrl(row, "restore")).then(refresh, announceError) };
  announce(format(gettext("%(title)s is dismissed."), { title }), { action: undo });
});

on(list, "click", "[data-restores]", (button) => act(button, taskUrl(button, "restore")));

on(list, "click", "[data-adopts]", async (button) => {
  const rule = await act(button, "/api/routing/rules/adopt", JSON.parse(button.dataset.adopts ?? ""));
  if (rule) announce(format(gettext("The rule “%(name)s” is saved. It only suggests."), rule));
});

addEventListener("beforeunload", (event) => unanswered.size && event.preventDefault());

// A redraw can move another row's button under the pointer just before a click.
/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();
list.addEventListener(
  "click",
  (event) => {
    const row = event.target instanceof Element && event.target.closest("button")?.closest("[data-task]");
    if (!row || !event.detail || performance.now() - (movedAt.get(row) ?? -Infinity) > REACTION_MILLISECONDS) return;
    event.stopPropagation();
    announce(gettext("The list moved just then, so nothing was done. Choose again."));
  },
  true,
);

// Keys

/** @type {Record<string, number | undefined>} */
const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

/** @type {(row: HTMLElement, event: KeyboardEvent) => HTMLElement | null} */
function targetOf(row, { key, target }) {
  if (key === "Enter") return target === row ? row.querySelector("[data-library].primary") : null;
  return /^[1-9xmurf]$/.test(key) ? row.querySelector(`[aria-keyshortcuts="${key}"]`) : null;
}

const firstOpen = () => rows().find((row) => row.querySelector("[data-dismisses]")) ?? rows()[0];

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, select, dialog, [popover]")) return;
  const row = /** @type {HTMLElement | null} */ (target.closest("[data-task]"));
  const step = STEPS[event.key];
  const button = row && targetOf(row, event);
  if (step) {
    (row ? rows()[rows().indexOf(row) + step] : firstOpen())?.focus();
  } else if (event.key === "/") {
    findAll("#id_term")[0]?.focus();
  } else if (!row && /^[1-9]$/.test(event.key)) {
    // No row is marked, so the key only shows which one the next will act on.
    firstOpen()?.focus();
  } else if (!button) {
    return;
  } else if (!event.repeat) {
    button.click();
  }
  event.preventDefault();
});

function takeIdleFocus() {
  if (document.activeElement === document.body && matchMedia("(pointer: fine)").matches) firstOpen()?.focus();
}

// Redrawing from the server

/** @type {(row: HTMLElement, fresh: HTMLElement | null) => void} */
function update(row, fresh) {
  if (!fresh) {
    find(".row-actions", row).replaceChildren(element("span", { className: "meta" }, gettext("Deleted")));
    row.dataset.final = "";
    return;
  }
  const parts = findAll("[data-part]", fresh);
  for (const [index, part] of findAll("[data-part]", row).entries()) {
    if (!part.isEqualNode(parts[index])) part.replaceWith(parts[index]);
  }
  row.toggleAttribute("data-final", "final" in fresh.dataset);
  const error = !fresh.matches("[data-final], [data-as-set-up]");
  if (fresh.dataset.news && followed.delete(row)) announce(fresh.dataset.news, { error });
}

async function redraw() {
  outdated.clear();
  const asked = rows().filter((row) => !("final" in row.dataset));
  const html = await request("GET", `${location.pathname}?with=${asked.map((row) => row.dataset.task)}`).catch(() => null);
  if (!html) return;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const tops = new Map(rows().map((row) => [row, row.getBoundingClientRect().top]));
  for (const row of asked.filter((each) => !unanswered.has(each) && !outdated.has(each))) {
    keepingFocus(row, () => update(row, fresh.getElementById(row.id)), row);
  }
  for (const [row, top] of tops) {
    if (Math.abs(row.getBoundingClientRect().top - top) > row.offsetHeight / 2) movedAt.set(row, performance.now());
  }
  const arrived = findAll("[data-task]", fresh).filter((row) => !document.getElementById(row.id));
  const wasIdle = !list.querySelector("[data-dismisses]");
  list.append(...arrived);
  find("#waiting").replaceWith(find("#waiting", fresh));
  if (arrived.length && wasIdle) greet(arrived[0]);
}

/**
 * Focus a new request if nothing else is waiting, so that the shortcuts apply to it.
 * @param {HTMLElement} row
 */
function greet(row) {
  if (document.activeElement?.matches("[data-task][data-final]")) row.focus();
  else takeIdleFocus();
}

let [timer, drawing, again] = [0, false, false];

/** Refresh the rows, one request at a time, so that refreshes never use up the connections that actions need. */
async function refresh() {
  again = drawing;
  if (drawing) return;
  drawing = true;
  clearTimeout(timer);
  if (!document.hidden) await redraw().catch(reportError);
  drawing = false;
  timer = setTimeout(refresh, again ? 0 : pause());
}

const pause = () => (list.querySelector("[data-changing]") ? BUSY_POLL_MILLISECONDS : POLL_MILLISECONDS);

// A rule may be about to route the title that was just added.
const added = location.hash.startsWith("#request-") && document.getElementById(location.hash.slice(1));
if (added) followed.add(added);
timer = setTimeout(refresh, added ? BUSY_POLL_MILLISECONDS : pause());
document.addEventListener("visibilitychange", refresh);
if (!location.hash) takeIdleFocus();
