/** Comments on lines. The server keeps them until they are sent as one review. */

import { announce, announceError } from "../announce.js";
import { element, find, findAll, on } from "../dom.js";
import { newId, request } from "../http.js";
import { gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { dialogFor } from "../workflow/dialogs.js";
import { fileNamed, fileOf, reload, review, task } from "./diff.js";

/** @typedef {{path: string, line: number, code: string, removed: boolean}} Place */

const route = () => `/api/tasks/${task}/review`;
const box = find("#comment-text", document, HTMLTextAreaElement);
const sendAlone = find("#comment-alone");
/** @type {Place | null} */
let place = null;
// Retrying after a lost answer is safe: a draft keeps its id, and a queued comment has one id for each text.
let [draftId, queueId] = ["", ""];

/** @type {Map<string, string>} What was typed and left with Escape, by line or by draft. */
const unsent = new Map();
let [unsentKey, ifUnchanged] = ["", ""];

const dialog = dialogFor("#comment", async (button) => {
  const comment = { ...place, text: box.value };
  if (button === sendAlone) {
    queueId ||= newId();
    await request("POST", `/api/tasks/${task}/comments`, { ...comment, client_queue_id: queueId });
    announce(gettext("Comment queued"));
  } else {
    await request("PUT", `${route()}/${draftId}${ifUnchanged}`, comment).finally(reload);
  }
});
box.addEventListener("input", () => (queueId = ""));
dialog.addEventListener("cancel", () => unsent.set(unsentKey, box.value));

/**
 * @param {Place} at
 * @param {HTMLElement} [draft] The one to edit.
 */
function open(at, draft) {
  [place, draftId, queueId] = [at, draft?.dataset.draftId ?? newId(), ""];
  ifUnchanged = draft ? `?version=${draft.dataset.version}` : "";
  unsentKey = draft ? draftId : JSON.stringify([task, at]);
  box.value = unsent.get(unsentKey) ?? (draft && find("p", draft).textContent) ?? "";
  unsent.delete(unsentKey);
  sendAlone.hidden = Boolean(draft);
  find("h2", dialog).textContent = `${at.path}:${at.line}`;
  find("pre", dialog).textContent = at.code.trim().slice(0, 400);
  dialog.showModal();
}

/** @param {Element} button */
function placeOfLine(button) {
  const [line, code] = [Number(button.textContent), button.nextElementSibling?.textContent ?? ""];
  return { path: fileOf(button).dataset.path ?? "", line, code, removed: button.matches(".removed > *") };
}

/** @param {HTMLElement} draft */
function placeOfDraft({ dataset }) {
  return { path: dataset.file ?? "", line: Number(dataset.line), code: dataset.code ?? "", removed: "removed" in dataset };
}

/** @param {Element} button */
const draftOf = (button) => /** @type {HTMLElement} */ (button.closest(".draft"));

on(review, "click", ".line > button", (button) => open(placeOfLine(button)));
on(review, "click", "[data-edits-draft]", (button) => open(placeOfDraft(draftOf(button)), draftOf(button)));

on(review, "click", "[data-removes-draft]", async (button) => {
  const draft = draftOf(button);
  const [address, comment] = [`${route()}/${draft.dataset.draftId}`, { ...placeOfDraft(draft), text: find("p", draft).textContent }];
  const action = { label: gettext("Undo"), run: () => request("PUT", address, comment).then(reload, announceError) };
  await request("DELETE", `${address}?version=${draft.dataset.version}`).then(() => announce(gettext("Comment removed"), { action }), announceError);
  reload();
});

on(review, "click", "#send-review", (button) =>
  whileBusy(button, async () => {
    const shown = findAll(".draft", review).map((draft) => draft.dataset.draftId);
    await request("POST", route(), { comment_ids: shown }).then(() => announce(gettext("Review queued")), announceError);
    reload();
  }),
);

// Each also shows under its line, while that line is what it was.
review.addEventListener("drawn", () => {
  for (const note of findAll(".line-note", review)) note.remove();
  for (const draft of findAll(".draft", review)) {
    const [at, file] = [JSON.stringify(placeOfDraft(draft)), fileNamed(draft.dataset.file)];
    const button = file && findAll(".line > button", file).find((each) => JSON.stringify(placeOfLine(each)) === at);
    button?.parentElement?.append(element("p", { className: "line-note" }, find("p", draft).textContent ?? ""));
  }
});
