/** The review's dialogs, which a script sends. */

import { find } from "../dom.js";
import { whileBusy } from "../submit.js";

/**
 * Close the dialog if `work` succeeds. Otherwise it shows why not, and keeps what was typed.
 * @param {HTMLDialogElement} dialog
 * @param {() => Promise<unknown>} work
 */
export async function attempt(dialog, work) {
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
 * @param {(button: HTMLElement | null) => Promise<unknown>} work What submitting it does.
 */
export function dialogFor(selector, work) {
  const dialog = find(selector, document, HTMLDialogElement);
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(dialog, () => work(event.submitter));
  });
  dialog.addEventListener("close", () => (find("[role=alert]", dialog).hidden = true));
  return dialog;
}
