/** Undo from here, and Discard. Neither asks first, since each can be taken back. */

import { announce, announceError } from "/static/workbench/announce.js";
import { on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { format, gettext } from "/static/workbench/i18n.js";
import { whileBusy } from "/static/workbench/sending.js";
import { fileOf, reload, shownState, task } from "./diff.js";

/**
 * @param {string} route
 * @param {object} body
 * @param {string} outcome
 */
async function putBack(route, body, outcome) {
  try {
    const { checkpoint } = await request("POST", `/api/tasks/${task}/${route}`, body);
    announce(outcome, { action: { label: gettext("Undo"), run: () => restore(checkpoint.id) } });
  } catch (error) {
    announceError(error);
  }
  reload();
}

/**
 * @param {string | null | undefined} checkpoint
 * @returns {Promise<void>}
 */
const restore = (checkpoint) => putBack(`checkpoints/${checkpoint}/restore`, {}, gettext("The files were put back"));

on(document, "click", "[data-undoes]", (button) =>
  whileBusy(button, () => restore(button.closest("[data-checkpoint]")?.getAttribute("data-checkpoint"))),
);

on(document, "click", "[data-discards]", (button) => {
  const path = fileOf(button).dataset.path ?? "";
  const outcome = format(gettext("Discarded %(path)s"), { path });
  whileBusy(button, () => putBack("changes/discard", { path, state: shownState() }, outcome));
});
