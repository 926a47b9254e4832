/** Update from base, Push, and the pull request. */

import { announce, announceError } from "../announce.js";
import { find, findAll, on } from "../dom.js";
import { request } from "../http.js";
import { format, gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";
import { dialogFor } from "../workflow/dialogs.js";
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
button("[data-refreshes-pull]", () => post("pull-request/refresh").then(() => ""));

/** The ticks that the person has changed, by id, since the panel is drawn afresh. @type {Map<string, boolean>} */
const ticks = new Map();
const boxes = () => /** @type {HTMLInputElement[]} */ (findAll("[data-feedback]", review));

on(review, "change", "[data-feedback]", (box) => ticks.set(box.id, box.matches(":checked")));
review.addEventListener("drawn", () => {
  for (const box of boxes()) box.checked = ticks.get(box.id) ?? box.checked;
});

button("[data-sends-feedback]", async (pressed) => {
  const pull = /** @type {HTMLElement} */ (pressed.closest(".pull"));
  const ids = boxes().flatMap((box) => (box.checked && pull.contains(box) ? box.dataset.feedback : []));
  await post("pull-request/prompt", { ids, repository: pull.dataset.repository });
  return gettext("Sent to the agent");
});

let reviewed = "";

async function openPullRequest() {
  const title = find("#pull-title", document, HTMLInputElement).value;
  const body = find("#pull-body", document, HTMLTextAreaElement).value;
  await post("pull-request", { title, body, state: reviewed }).finally(reload);
}

const dialog = document.getElementById("pull") && dialogFor("#pull", openPullRequest);

on(review, "click", "#open-pull", (pressed) => {
  // The forge was named after this page had loaded.
  if (!dialog) return location.reload();
  reviewed = shownState();
  const show = (/** @type {{ body: string }} */ { body }) => {
    find("#pull-body", document, HTMLTextAreaElement).value = body;
    dialog.showModal();
  };
  return whileBusy(pressed, () => request("GET", `/api/tasks/${task}/pull-request/description`).then(show, announceError));
});
