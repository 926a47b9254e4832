/** Files on their way into a prompt. */

import { find, on } from "../dom.js";
import { format, gettext } from "../i18n.js";

/**
 * A file's name with a button that takes it away.
 * @param {string} name
 * @param {() => unknown} removed
 */
export function chip(name, removed) {
  const made = /** @type {HTMLElement} */ (find(".chip", find("#chip", document, HTMLTemplateElement).content).cloneNode(true));
  const button = find("button", made);
  find("bdi", made).textContent = name;
  button.ariaLabel = format(gettext("Remove %(name)s"), { name });
  button.addEventListener("click", () => {
    made.closest("form")?.querySelector("textarea")?.focus();
    made.remove();
    removed();
  });
  return made;
}

/**
 * Call `take` for each file that is picked, pasted into the form or dropped on the area.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} area
 * @param {(file: File) => unknown} take
 */
export function acceptFiles(form, area, take) {
  const picker = find("[type=file]", form, HTMLInputElement);
  on(form, "click", "#attach", () => picker.click());
  picker.addEventListener("change", () => {
    [...(picker.files ?? [])].forEach(take);
    picker.value = "";
  });

  form.addEventListener("paste", (event) => {
    const { files = [], types = [] } = event.clipboardData ?? {};
    // Office programs put a picture of the copied text beside the text itself.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    [...files].forEach(take);
  });

  area.addEventListener("dragleave", () => form.classList.remove("dropping"));
  for (const type of /** @type {const} */ (["dragover", "drop"])) {
    area.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("dropping", type === "dragover");
      if (type === "drop") [...event.dataTransfer.files].forEach(take);
    });
  }
}
