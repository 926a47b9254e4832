/** The diff: loading it, commenting on a line, and merging. */

import { announce, announceError } from "/static/workbench/announce.js";
import { element, find, findAll, keepingFocus, on } from "/static/workbench/dom.js";
import { newId, Refusal, request } from "/static/workbench/http.js";
import { format, gettext } from "/static/workbench/i18n.js";
import { coalesced } from "/static/workbench/live.js";
import { whileBusy } from "/static/workbench/sending.js";
import { moveTask, taskOf } from "./moves.js";

const review = find("#review");
const task = taskOf(review);
const REST_MILLISECONDS = 500;

// Loading

/** What the reader has folded or unfolded, by path. @type {Map<string, boolean>} */
const unfolded = new Map();
let shown = "";

/** @param {string} html */
function show(html) {
  if (html === shown && !review.querySelector("[data-fetched]")) return;
  keepingFocus(review, () => {
    review.innerHTML = shown = html;
    for (const file of findAll("details", review)) {
      const open = unfolded.get(file.dataset.path ?? "");
      if (open !== undefined) file.toggleAttribute("open", open);
    }
  });
}

/** @param {Error} error */
function showFailure(error) {
  if (!shown) review.replaceChildren(element("p", { className: "empty muted" }, error.message));
}

const reload = coalesced(() => request("GET", `/tasks/${task}/changes/files`).then(show, showFailure), REST_MILLISECONDS);

reload();
find("#reload-changes").addEventListener("click", reload);
// The files may have been edited in another window.
addEventListener("focus", reload);
on(review, "click", "#restore", () => request("POST", `/tasks/${task}/changes/restore`).then(show, announceError));

// The task's header is redrawn live, and its mark changes as turns start and end.
document.addEventListener("refreshed", () => {
  const mark = find("[data-work-mark]").dataset.workMark;
  if (mark === review.dataset.mark) return;
  review.dataset.mark = mark;
  reload();
});

on(review, "click", "summary", (summary) => {
  const file = /** @type {HTMLDetailsElement} */ (summary.parentElement);
  unfolded.set(file.dataset.path ?? "", !file.open);
});

review.addEventListener(
  "toggle",
  async ({ target: file }) => {
    if (!(file instanceof HTMLDetailsElement) || !file.open || file.children.length > 1) return;
    const place = file.appendChild(element("div", {}, element("p", {}, element("span", { className: "spinner" }))));
    file.dataset.fetched = "";
    try {
      place.innerHTML = await request("GET", `/tasks/${task}/changes/file?${new URLSearchParams({ path: file.dataset.path ?? "" })}`);
    } catch (error) {
      place.remove();
      file.open = false;
      announceError(error);
    }
  },
  true,
);

// Dialogs

/**
 * Close the dialog if `work` succeeds. Otherwise it shows why not, and keeps what was typed.
 * @param {HTMLDialogElement} dialog
 * @param {() => Promise<unknown>} work
 */
async function attempt(dialog, work) {
  const notice = find("[role=alert]", dialog);
  await whileBusy(dialog, async () => {
    notice.hidden = true;
    try {
      await work();
      dialog.close();
    } catch (error) {
      find("p", notice).textContent = /** @type {Error} */ (error).message;
      notice.hidden = false;
    }
  });
}

/**
 * @param {string} selector
 * @param {() => Promise<unknown>} work What submitting it does.
 */
function dialogFor(selector, work) {
  const dialog = find(selector, document, HTMLDialogElement);
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(dialog, work);
  });
  dialog.addEventListener("close", () => (find("[role=alert]", dialog).hidden = true));
  return dialog;
}

// Comments

const commentBox = find("#comment-text", document, HTMLTextAreaElement);
let commented = {};
let commentId = "";

const commentDialog = dialogFor("#comment", async () => {
  // One id for one text, so that sending again after a lost answer adds nothing.
  commentId ||= newId();
  await request("POST", `/api/tasks/${task}/comments`, { ...commented, text: commentBox.value, client_queue_id: commentId });
  announce(gettext("Comment queued"));
});
commentBox.addEventListener("input", () => (commentId = ""));

on(review, "click", ".line > button", (button) => {
  const path = button.closest("details")?.dataset.path;
  const [line, code] = [Number(button.textContent), button.nextElementSibling?.textContent ?? ""];
  commented = { path, line, code, removed: button.matches(".removed > *") };
  commentId = "";
  find("h2", commentDialog).textContent = `${path}:${line}`;
  find("pre", commentDialog).textContent = code.trim().slice(0, 400);
  commentDialog.showModal();
});

// A file is one stop for Tab, and the arrow keys go through its lines.
on(review, "keydown", ".line > button", (button, event) => {
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const buttons = findAll("button", button.closest(".lines") ?? review);
  const next = by && buttons[buttons.indexOf(button) + by];
  if (!next) return;
  event.preventDefault();
  [button.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});

// Merging

const resolve = find("#resolve");

const nextStep = find("#merge-moves", document, HTMLSelectElement);
/** That of the diff which was on the screen when the dialog opened. */
let reviewed = "";

on(review, "click", "#open-merge", (button) => {
  reviewed = button.dataset.state ?? "";
  nextStep.replaceChildren(find("#merge-steps", review, HTMLTemplateElement).content.cloneNode(true));
  mergeDialog.showModal();
});

const mergeDialog = dialogFor("#merge", async () => {
  const message = find("#merge-message", document, HTMLTextAreaElement).value;
  const [step] = nextStep.selectedOptions;
  try {
    const merged = await request("POST", `/api/tasks/${task}/merge`, { message, state: reviewed });
    announce(format(gettext("Merged into %(base)s"), { base: merged.base_branch }));
    if (step?.value) await moveTask(task, step.value, step.text);
  } catch (error) {
    const code = error instanceof Refusal && error.code;
    resolve.hidden = code !== "merge_conflict";
    if (code !== "changes_moved") throw error;
    // The dialog closes, so that the new diff is seen before it can be merged.
    announceError(error);
  }
  reload();
});

mergeDialog.addEventListener("close", () => (resolve.hidden = true));
resolve.addEventListener("click", () =>
  attempt(mergeDialog, async () => {
    await request("POST", `/tasks/${task}/changes/resolve`);
    announce(gettext("The agent was asked to resolve the conflict"));
  }),
);
