/** Moving a task, and withdrawing its pending move, from any `[data-task]` part of a page. */

import { announce, announceError, speak } from "../announce.js";
import { on } from "../dom.js";
import { request } from "../http.js";
import { format, gettext } from "../i18n.js";

const showOutcome = () => document.dispatchEvent(new Event("workspace-changed"));

/** @param {Element} part */
export const taskOf = (part) => /** @type {HTMLElement} */ (part.closest("[data-task]")).dataset.task ?? "";

/**
 * @param {string} task
 * @param {string} stepId
 * @param {string} step Its name.
 */
export async function moveTask(task, stepId, step) {
  try {
    const { deferred } = await request("POST", `/api/tasks/${task}/move`, { step_id: stepId });
    const now = deferred && (await request("GET", `/api/tasks/${task}`));
    if (!now || now.step_id === stepId) speak(format(gettext("Moved to %(step)s"), { step }));
    else if (now.pending_move) announce(format(gettext("Moves to %(step)s when this turn ends"), { step }));
    else announce(format(gettext("Moves to %(step)s once it is merged"), { step }));
  } catch (error) {
    announceError(error);
  }
  showOutcome();
}

/**
 * List the task that this part is about or, if it stands for several attempts, each of them.
 * @param {Element} part
 */
export const tasksOf = (part) => part.closest("[data-attempts]")?.getAttribute("data-attempts")?.split(" ") ?? [taskOf(part)];

/** @type {(part: Element, stepId: string, step: string) => Promise<void>} */
export async function moveAll(part, stepId, step) {
  for (const task of tasksOf(part)) await moveTask(task, stepId, step);
}

on(document, "click", "[data-moves-to]", (button) => moveAll(button, button.dataset.movesTo ?? "", button.textContent?.trim() ?? ""));

on(document, "click", "[data-withdraws]", async (button) => {
  const [task, all] = [taskOf(button), tasksOf(button)];
  // The button is about to go.
  document.getElementById(`title-${task}`)?.focus();
  const shown = new URLSearchParams({ step_id: button.dataset.withdraws ?? "" });
  await request("DELETE", `/api/tasks/${task}/move?${shown}`).then(() => speak(gettext("Move withdrawn")), announceError);
  // The other attempts may have made their moves already.
  for (const other of all.filter((each) => each !== task)) await request("DELETE", `/api/tasks/${other}/move?${shown}`).catch(() => {});
  showOutcome();
});

on(document, "click", "[data-starts-next]", async (button) => {
  await request("POST", `/api/tasks/${taskOf(button)}/place`, { position: 0 }).catch(announceError);
  showOutcome();
});
