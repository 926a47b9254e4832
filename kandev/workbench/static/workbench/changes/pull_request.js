/** Update from base, Push, and the pull request. */

import { announce, announceError } from "../announce.js";
import { find, on } from "../dom.js";
import { request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { dialogFor } from "/static/workflow/dialogs.js";
import { reload, review, shownState, task } from "./diff.js";

/**
 * @param {string} route
 * @param {object} [body]
 */
const post = (route, body) => request("POST", `/api/tasks/${task}/${route}`, body);

/**
 * @param {string} selector
 * @param {(button: HTMLElement) => Promise<string>} work Resolves to what to announce.
 */
function button(selector, work) {
  on(review, "click", selector, (pressed) =>
    whileBusy(pressed, () => work(pressed).then((text) => text && announce(text), announceError).then(reload)),
  );
}

button("#update-from-base", async () => {
  const { updated, conflicts } = await post("update-from-base");
  if (conflicts.length) return gettext("The agent was asked to resolve the conflict");
  return updated ? gettext("Updated from the base") : gettext("The task has all of its base");
});

button("#push", async () => format(gettext("Pushed to %(remote)s"), await post("push", { state: shownState() })));
button("#refresh-pull", () => post("pull-request/refresh").then(() => ""));
button("[data-queues-note]", async (pressed) => {
  await post("pull-request/prompt", { id: pressed.dataset.queuesNote });
  return gettext("Comment queued");
});

let reviewed = "";

async function openPullRequest() {
  const title = find("#pull-title", document, HTMLInputElement).value;
  const body = find("#pull-body", document, HTMLTextAreaElement).value;
  await post("pull-request", { title, body, state: reviewed }).finally(reload);
}

const dialog = document.getElementById("pull") && dialogFor("#pull", openPullRequest);

on(review, "click", "#open-pull", () => {
  // The forge was named after this page had loaded.
  if (!dialog) return location.reload();
  reviewed = shownState();
  dialog.showModal();
});
