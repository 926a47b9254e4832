/**
 * The queue of requests. Rows keep their order and stay until the page is left, so a key or a click cannot land on
 * another title. Each choice is sent once, whatever comes back.
 */

import { announce, announceError } from "/static/workbench/announce.js";
import { confirmed } from "/static/workbench/confirm.js";
import { element, find, findAll, keepingFocus, on } from "/static/workbench/dom.js";
import { Refusal, request } from "/static/workbench/http.js";
import { format, gettext } from "/static/workbench/i18n.js";

const POLL_MILLISECONDS = 5000;
// After these, the server has surely saved nothing and the request is still pending.
const CHOOSE_AGAIN = ["library_not_found", "invalid_media_type", "FORBIDDEN"];
/** @type {Record<string, [tone: string, label: string]>} */
const STATES = {
  routed: ["ok", gettext("Routed")],
  failed: ["danger", gettext("Routing failed")],
  unconfirmed: ["warn", gettext("Routing is unconfirmed")],
};

const list = find("#requests");
/** @param {HTMLElement} inner */
const rowOf = (inner) => /** @type {HTMLElement} */ (inner.closest("[data-task]"));
/** @param {HTMLElement} row */
const isSettled = (row) => "settled" in row.dataset;
/** @type {(tone: string, label: string) => HTMLElement} */
const badge = (tone, label) => element("span", { className: `badge ${tone}` }, label);
const historyLink = (path = "") => element("a", { href: `/routing/history${path}` }, gettext("Open history"));

// Choices

/**
 * Show how a row stands, and take no further choice for it. With nothing to show, it takes choices again.
 * @param {HTMLElement} row
 * @param {(Node | string)[]} status
 */
function settle(row, ...status) {
  const settled = status.length > 0;
  row.toggleAttribute("data-settled", settled);
  // Not `disabled`, which would take the focus away.
  for (const button of findAll("button", row)) {
    button.ariaDisabled = settled ? "true" : null;
    if (!settled) button.ariaPressed = null;
  }
  const outcome = find(".outcome", row);
  outcome.replaceChildren(...status.map((part) => (typeof part === "string" ? element("span", {}, part) : part)));
  outcome.hidden = !settled;
}

/**
 * @param {HTMLElement} row
 * @param {unknown} error
 */
function showRefusal(row, error) {
  const { code, message } = error instanceof Refusal ? error : { code: "", message: "" };
  if (CHOOSE_AGAIN.includes(code)) {
    settle(row);
    announceError(error);
    return;
  }
  const text = ["invalid_state", "task_not_found"].includes(code)
    ? message
    : gettext("No answer came, so this may or may not be saved. Nothing is sent again. Reload the page to see.");
  settle(row, text, historyLink());
  announce(text, { error: true });
}

on(list, "click", "[data-library]", async (button) => {
  const row = rowOf(button);
  if (isSettled(row)) return;
  button.ariaPressed = "true";
  settle(row, element("span", { className: "spinner" }), gettext("Saving and routing…"));
  try {
    const choice = { library_id: Number(button.dataset.library) };
    const answer = await request("POST", `/api/queue/tasks/${row.dataset.task}/classify`, choice);
    const { routed, error } = answer.routing;
    const saved = badge("", format(gettext("Saved to %(library)s"), { library: answer.libraryName }));
    const next = routed ? [] : [answer.state === "failed" ? error : "", historyLink(`/${answer.classificationId}`)];
    settle(row, saved, badge(...STATES[answer.state]), ...next.filter(Boolean));
    announce(answer.message, { error: !routed });
  } catch (error) {
    showRefusal(row, error);
  }
  refresh();
});

on(list, "click", "[data-dismisses]", async (button) => {
  const row = rowOf(button);
  const question = format(gettext("Dismiss %(title)s? It leaves the queue and is not routed."), {
    title: find("strong", row).textContent ?? "",
  });
  if (isSettled(row) || !(await confirmed(question, gettext("Dismiss")))) return;
  settle(row, element("span", { className: "spinner" }));
  try {
    await request("POST", `/api/queue/tasks/${row.dataset.task}/cancel`);
    settle(row, badge("", gettext("Dismissed")));
    announce(gettext("Dismissed"));
  } catch (error) {
    showRefusal(row, error);
  }
  refresh();
});

// Keys

/** @type {Record<string, number | undefined>} */
const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

/** @type {(row: HTMLElement, event: KeyboardEvent) => HTMLElement | null} */
function targetOf(row, { key, target }) {
  if (key === "Enter") return target === row ? row.querySelector("[data-library].primary") : null;
  return /^[1-9x]$/.test(key) ? row.querySelector(`[aria-keyshortcuts="${key}"]`) : null;
}

on(list, "keydown", "[data-task]", (row, event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = STEPS[event.key];
  const button = targetOf(row, event);
  if (step) {
    const rows = findAll("[data-task]", list);
    rows[rows.indexOf(row) + step]?.focus();
  } else if (event.key === "/") {
    findAll("#id_term")[0]?.focus();
  } else if (!button) {
    return;
  } else if (!event.repeat) {
    button.click();
  }
  event.preventDefault();
});

// Changes from elsewhere

/** @type {(row: HTMLElement, fresh: HTMLElement) => void} */
function update(row, fresh) {
  const parts = findAll("[data-part]", fresh);
  for (const [index, part] of findAll("[data-part]", row).entries()) {
    if (!part.isEqualNode(parts[index])) part.replaceWith(parts[index]);
  }
}

let latest = 0;

async function refresh() {
  const turn = ++latest;
  const html = await request("GET", location.pathname).catch(() => null);
  // An older answer would lack the rows that a newer one has added.
  if (!html || turn !== latest) return;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const row of findAll("[data-task]:not([data-settled])", list)) {
    const same = fresh.getElementById(row.id);
    if (same) keepingFocus(row, () => update(row, same), row);
    else settle(row, gettext("A rule, Seerr or another person has dealt with this request."), historyLink());
  }
  list.append(...findAll("[data-task]", fresh).filter((row) => !document.getElementById(row.id)));
  find("#waiting").replaceWith(find("#waiting", fresh));
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

setTimeout(poll, POLL_MILLISECONDS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
if (!location.hash && matchMedia("(pointer: fine)").matches) findAll("[data-task]", list)[0]?.focus();
