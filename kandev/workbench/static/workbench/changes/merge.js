/** The Merge dialog. It merges the diff that was on the screen when it opened, or nothing. */

import { announce, announceError } from "../announce.js";
import { find, on } from "../dom.js";
import { Refusal, request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { attempt, dialogFor } from "/static/workflow/dialogs.js";
import { reload, review, shownState, task } from "./diff.js";
import { moveTask } from "/static/workflow/moves.js";

const resolve = find("#resolve");
const nextStep = find("#merge-moves", document, HTMLSelectElement);
const anyway = find("#merge-anyway", document, HTMLInputElement);
const squash = find("#merge-squash", document, HTMLInputElement);
const behind = find("#merge-behind");
let reviewed = "";

const dialog = dialogFor("#merge", async () => {
  const message = find("#merge-message", document, HTMLTextAreaElement).value;
  const [step] = nextStep.selectedOptions;
  try {
    const merged = await request("POST", `/api/tasks/${task}/merge`, { message, state: reviewed, squash: squash.checked });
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

on(review, "click", "#open-merge", (button) => {
  reviewed = shownState();
  nextStep.replaceChildren(find("#merge-steps", review, HTMLTemplateElement).content.cloneNode(true));
  find("#merge-standing").innerHTML = find("#standing").innerHTML;
  anyway.required = !button.dataset.passed;
  find("#merge-anyway-row").hidden = !anyway.required;
  resolve.hidden = !document.getElementById("conflict");
  behind.hidden = true;
  dialog.showModal();
  // Only a hint, so a failure says nothing.
  request("GET", `/api/tasks/${task}/base`).then((base) => (behind.hidden = !base.behind_remote), () => {});
});

async function askToResolve() {
  await request("POST", `/tasks/${task}/changes/resolve`);
  announce(gettext("The agent was asked to resolve the conflict"));
}

resolve.addEventListener("click", () => attempt(dialog, askToResolve));
on(review, "click", "[data-resolves]", (button) => whileBusy(button, askToResolve).catch(announceError));
