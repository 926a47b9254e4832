import { find } from "./dom.js";

/**
 * Ask in the frame's dialog, and resolve to the answer.
 * @param {string} question
 * @param {string} [verb] The label of the button that goes ahead.
 * @returns {Promise<boolean>}
 */
export function confirmed(question, verb) {
  const dialog = find("#confirm", document, HTMLDialogElement);
  const yes = find("[value=yes]", dialog);
  find("p", dialog).textContent = question;
  yes.textContent = verb || yes.dataset.label || "";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
