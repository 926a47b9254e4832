/** Approving, merging at once and running the tests. A dialog acts on the diff that was on the screen when it opened. */

import { announce, announceError } from "../announce.js";
import { find, on } from "../dom.js";
import { Refusal, request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { attempt, dialogFor } from "../workflow/dialogs.js";
import { reload, review, shownState, task } from "./diff.js";
import { moveTask } from "../workflow/moves.js";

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
    const merged = await request("POST", `/api/tasks/${task}/merge`, { message, state: reviewed, squash: squash.checked, untested: anyway.checked });
    announce(format(gettext("Merged into %(base)s"), { base: merged.base_branch }));
    if (step?.value) await moveTask(task, step.value, step.text);
  } catch (error) {
    const code = error instanceof Refusal && error.code;
    resolve.hidden = code !== "merge_conflict";
    // The base has moved since the page was drawn.
    if (code === "not_tested") askToMergeUntested(true);
    if (code !== "changes_moved") throw error;
    // The dialog closes, so that the new diff is seen before it can be merged.
    announceError(error);
  }
  reload();
});

/** @param {boolean} asks */
function askToMergeUntested(asks) {
  anyway.required = asks;
  find("#merge-anyway-row").hidden = !asks;
}

const approval = dialogFor("#approve", async () => {
  const message = find("#approve-message", document, HTMLTextAreaElement).value;
  const { checked } = find("#approve-squash", document, HTMLInputElement);
  try {
    await request("POST", `/api/tasks/${task}/approve`, { message, state: reviewed, squash: checked });
    announce(gettext("Approved"));
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "changes_moved")) throw error;
    announceError(error);
  }
  reload();
});

on(review, "click", "#open-approve", () => {
  reviewed = shownState();
  approval.showModal();
});

/**
 * @param {HTMLElement} button
 * @param {string} method
 * @param {string} route
 * @param {string} outcome
 */
async function press(button, method, route, outcome) {
  await whileBusy(button, () => request(method, `/api/tasks/${task}/${route}`)).then(() => announce(outcome), announceError);
  reload();
}

on(review, "click", "#withdraw", (button) => press(button, "DELETE", "approve", gettext("Withdrawn from the merge line")));
on(review, "click", "#run-tests", (button) => press(button, "POST", "run-tests", gettext("The tests are running")));

on(review, "click", "#open-merge", (button) => {
  reviewed = shownState();
  nextStep.replaceChildren(find("#merge-steps", review, HTMLTemplateElement).content.cloneNode(true));
  find("#merge-standing").innerHTML = find("#standing").innerHTML;
  askToMergeUntested(!button.dataset.passed);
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
