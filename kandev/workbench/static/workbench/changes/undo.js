/** Undo from here. It does not ask first, since it can be taken back. */

import { announce, announceError } from "../announce.js";
import { find, on } from "../dom.js";
import { request } from "../http.js";
import { gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";

const { task } = find("[data-task]").dataset;

/**
 * @param {string} route
 * @param {object} body
 * @param {string} outcome
 */
export async function putBack(route, body, outcome) {
  try {
    const { checkpoint } = await request("POST", `/api/tasks/${task}/${route}`, body);
    announce(outcome, { action: { label: gettext("Undo"), run: () => restore(checkpoint.id) } });
  } catch (error) {
    announceError(error);
  }
  document.dispatchEvent(new Event("files-changed"));
}

/**
 * @param {string | null | undefined} checkpoint
 * @returns {Promise<void>}
 */
const restore = (checkpoint) => putBack(`checkpoints/${checkpoint}/restore`, {}, gettext("The files were put back"));

on(document, "click", "[data-undoes]", (button) =>
  whileBusy(button, () => restore(button.closest("[data-checkpoint]")?.getAttribute("data-checkpoint"))),
);
