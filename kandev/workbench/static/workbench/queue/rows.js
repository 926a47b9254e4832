/** Draws the queue's rows. Each keeps its element, so focus, an open menu and an edit outlive a change. */

import { element, find, findAll, fromTemplate } from "../dom.js";
import { format, gettext } from "../i18n.js";

/** @typedef {import("./state.js").Entry} Entry */

const PREVIEW = 600;

/**
 * Disable a control in a way that keeps the keyboard's focus, which `disabled` would drop.
 * @type {(control: HTMLElement, disabled: boolean) => void}
 */
export function setDisabled(control, disabled) {
  control.ariaDisabled = disabled ? "true" : null;
}

/** @param {Element} text Offer the rest of a prompt that is cut. */
function offerRest(text) {
  const rest = text.parentElement?.querySelector("[data-does=unfold]");
  if (!(rest instanceof HTMLElement) || rest.ariaExpanded === "true") return;
  rest.hidden = text.scrollHeight <= text.clientHeight + 1 && !text.matches("[data-cut]");
}

// In the next frame, because the button changes the layout that is being observed.
const resized = new ResizeObserver((changes) => requestAnimationFrame(() => changes.forEach(({ target }) => offerRest(target))));

/**
 * Show the row's prompt whole, or its first lines.
 * @type {(row: HTMLElement, content: string) => void}
 */
export function drawText(row, content) {
  const text = find(".text", row);
  const whole = row.querySelector("[data-does=unfold]")?.ariaExpanded === "true";
  const shown = whole ? content : content.slice(0, PREVIEW).replace(/\n\s*\n/g, "\n");
  if (text.textContent === shown) return;
  text.textContent = shown;
  text.toggleAttribute("data-cut", !whole && content.length > PREVIEW);
  requestAnimationFrame(() => offerRest(text));
}

/** @type {(list: HTMLElement, entry: Entry) => HTMLElement} */
function newRow(list, entry) {
  const row = fromTemplate(`#${list.dataset.rows}`);
  row.dataset.id = entry.id;
  resized.observe(find(".text", row));
  row.querySelector(".menu")?.setAttribute("id", `menu-${entry.id}`);
  row.querySelector("[popovertarget]")?.setAttribute("popovertarget", `menu-${entry.id}`);
  return row;
}

/** @type {(row: HTMLElement, entry: Entry, username: string) => void} */
function fill(row, entry, username) {
  // A shortened entry does not replace the whole text that was fetched for it.
  if (!(entry.truncated && row.querySelector("[data-does=unfold][aria-expanded=true]"))) drawText(row, entry.content);
  if (entry.truncated) find(".text", row).toggleAttribute("data-cut", true);
  const notes = [
    entry.queued_by !== username && entry.queued_by,
    entry.model,
    /** @type {string | undefined} */ (entry.metadata.effort),
    entry.plan_mode && gettext("Plan mode"),
    ...entry.attachments.map((attachment) => attachment.name),
  ];
  find(".notes", row).replaceChildren(
    ...notes.flatMap((note) => (note ? element("span", { className: "badge" }, element("bdi", { className: "truncate" }, note)) : [])),
  );
}

/**
 * @param {HTMLElement} list
 * @param {Entry[]} entries
 * @param {string} username
 */
export function drawRows(list, entries, username) {
  const focused = document.activeElement;
  const hadFocus = list.contains(focused);
  const known = new Map(findAll(":scope > li", list).map((row) => [row.dataset.id, row]));
  const rows = entries.map((entry) => known.get(entry.id) ?? newRow(list, entry));
  const kept = new Set(rows);
  for (const row of known.values()) {
    // A row whose entry has left stays for as long as it is being edited.
    row.classList.toggle("left", !kept.has(row));
    if (kept.has(row) || row.querySelector("form")) continue;
    resized.unobserve(find(".text", row));
    row.remove();
  }
  let next = list.firstElementChild;
  rows.forEach((row, index) => {
    fill(row, entries[index], username);
    while (next?.matches(".left")) next = next.nextElementSibling;
    if (row === next) next = row.nextElementSibling;
    else list.insertBefore(row, next);
  });
  if (hadFocus && focused instanceof HTMLElement && focused !== document.activeElement) {
    (focused.isConnected ? focused : find("#queue")).focus();
  }
  return rows;
}

/** @type {(above: Entry | undefined, entry: Entry, username: string) => boolean} */
function mayMerge(above, entry, username) {
  if (above?.queued_by !== entry.queued_by) return false;
  const oneTask = entry.queued_by === "agent" && above.metadata.sender_task_id === entry.metadata.sender_task_id;
  return oneTask || entry.queued_by === username;
}

/**
 * Number a waiting entry's row, and offer the actions that it allows.
 * @param {HTMLElement} row
 * @param {number} index
 * @param {{status: import("./state.js").Status, username: string, busy: boolean}} context
 */
export function drawActions(row, index, { status, username, busy }) {
  const entry = status.entries[index];
  const place = { number: index + 1 };
  find(".place", row).textContent = String(place.number);
  find("[data-grip]", row).ariaLabel = format(gettext("Reorder #%(number)s"), place);
  find("[popovertarget]", row).ariaLabel = format(gettext("Actions for #%(number)s"), place);
  const offered = {
    edit: entry.queued_by === username,
    merge: status.merge_enabled && mayMerge(status.entries[index - 1], entry, username),
    up: index > 0,
    down: index < status.entries.length - 1,
  };
  for (const [action, shown] of Object.entries(offered)) {
    for (const button of findAll(`[data-does=${action}]`, row)) button.hidden = !shown;
  }
  for (const control of findAll("[data-guarded]", row)) setDisabled(control, busy);
}
