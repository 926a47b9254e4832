/** What a person says to the open item: yes, an option, a retry or a reply. Each goes on to the next item. */

import { announce, announceError } from "../announce.js";
import { reload, review, shownState } from "../changes/diff.js";
import { find, findAll, on } from "../dom.js";
import { newId, request } from "../http.js";
import { format, gettext, ngettext } from "../i18n.js";
import { ask } from "../socket.js";
import { whileBusy } from "../submit.js";
import { submitsOnEnter } from "../task/keys.js";
import { clear } from "./cursor.js";
import { facts, hasDiff, pane, refreshPane, takeChange, task } from "./pane.js";
import { refreshRows } from "./rows.js";

/** The tasks whose answer is on its way. A second press must not become a second answer. @type {Set<string>} */
const pending = new Set();

/**
 * @param {HTMLElement} control
 * @param {(id: string) => Promise<unknown>} send
 * @param {string} outcome
 * @param {(id: string) => Promise<unknown>} [undo]
 */
async function answer(control, send, outcome, undo) {
  const [id, title] = [task, find("#open-task").textContent];
  if (pending.has(id)) return;
  pending.add(id);
  try {
    await whileBusy(control, () => send(id));
    const action = undo && { label: gettext("Undo"), run: () => undo(id).then(refreshRows, announceError) };
    announce(format(gettext("%(outcome)s: %(title)s"), { outcome, title }), { action });
    clear([id]);
  } catch (error) {
    announceError(error);
    refreshPane();
    reload();
  }
  pending.delete(id);
}

/** Refuse the first yes after the item has changed, since it was meant for what stood there before. */
function isAsSeen() {
  const hasChanged = takeChange();
  if (hasChanged) announce(gettext("This has just changed, so nothing was done. Look at it, then try again."), { error: true });
  return !hasChanged;
}

on(pane, "click", "#approve", (button) => {
  if (!hasDiff() || !isAsSeen()) return;
  const state = shownState();
  if (!state) return announceError(find(".notice p", review).textContent);
  /** @type {(method: string, body?: object) => (id: string) => Promise<unknown>} */
  const call = (method, body) => (id) => request(method, `/api/tasks/${id}/approve`, body);
  answer(button, call("POST", { state, squash: true }), gettext("Approved"), call("DELETE"));
});

on(pane, "click", "#finish", (button) => {
  /** @type {(step_id?: string) => (id: string) => Promise<unknown>} */
  const move = (step_id) => (id) => request("POST", `/api/tasks/${id}/move`, { step_id });
  if (hasDiff() && isAsSeen()) answer(button, move(button.dataset.step), gettext("Done"));
});

on(pane, "click", "button[data-call]", (button) => {
  const { call = "", body = "", outcome = "" } = button.dataset;
  const [method, route] = call.split(" ");
  if (isAsSeen()) answer(button, () => (route ? request(method, route, JSON.parse(body)) : ask(call, JSON.parse(body))), outcome);
});

// The item stays, since its turn has yet to be tried again.
on(pane, "click", "[data-allows-host]", (button) =>
  whileBusy(button, () => request("POST", `/api/tasks/${task}/network`, { host: button.dataset.allowsHost })).then(refreshPane, announceError),
);

/** @type {(control: HTMLElement, fields: object) => void} */
function answerRequest(control, fields) {
  const route = `/api/sessions/${facts.session}/permissions/${find("[data-part=request] [data-id]", pane).dataset.id}`;
  const body = { session_incarnation_id: facts.incarnation, ...fields };
  answer(control, () => request("POST", route, body), gettext("Answered"));
}

on(pane, "click", "[data-option]", (button) => isAsSeen() && answerRequest(button, { option_id: button.dataset.option }));
on(pane, "submit", "[data-question]", (form, event) => {
  event.preventDefault();
  const given = new FormData(/** @type {HTMLFormElement} */ (form));
  const values = Object.fromEntries([...given.keys()].map((name) => [name, given.getAll(name)]));
  answerRequest(form, { option_id: "accept", values });
});

// The reply. Each task's text is kept until it is sent, over live updates, other items and a reload.

const form = find("#reply", document, HTMLFormElement);
const box = find("#reply-text", document, HTMLTextAreaElement);
/** @param {string} id */
const draftKey = (id) => `kandev.reply.${id}`;
const comments = () => findAll(".draft", review).map((draft) => draft.dataset.draftId);
// The same text keeps its id, so sending it again after a lost answer queues it once.
let queueId = "";

function openReply() {
  form.hidden = false;
  box.focus();
}

pane.addEventListener("turned", () => {
  [box.value, queueId] = [sessionStorage.getItem(draftKey(task)) ?? "", ""];
  form.hidden = !box.value;
  find("#reply-comments").textContent = "";
});
review.addEventListener("drawn", () => {
  const count = comments().length;
  find("#reply-comments").textContent = count ? format(ngettext("With %(count)s comment", "With %(count)s comments", count), { count }) : "";
});
box.addEventListener("input", () => {
  sessionStorage.setItem(draftKey(task), box.value);
  queueId = "";
});
on(pane, "click", "#open-reply", openReply);
find("#reply-cancel").addEventListener("click", () => {
  sessionStorage.removeItem(draftKey(task));
  [box.value, form.hidden] = ["", true];
  find("#detail-body").focus();
});
box.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing) return;
  form.hidden = !box.value;
  find("#detail-body").focus();
  event.preventDefault();
});
submitsOnEnter(box);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const body = { text: box.value, comment_ids: comments(), client_queue_id: (queueId ||= newId()) };
  if (!body.text.trim() && !body.comment_ids.length) return;
  /** @param {string} id */
  const send = (id) => request("POST", `/api/tasks/${id}/review`, body).then(() => sessionStorage.removeItem(draftKey(id)));
  answer(form, send, gettext("Reply sent"));
});
