/** Fills the choice of spoken language, with names in the reader's own. */

import { find } from "/static/workbench/dom.js";

const names = new Intl.DisplayNames(document.documentElement.lang, { type: "language" });
const select = document.querySelector("select[data-languages]");

if (select instanceof HTMLSelectElement) {
  const options = (select.dataset.languages ?? "").split(" ").map((code) => new Option(names.of(code), code));
  select.append(...options.sort((one, other) => one.text.localeCompare(other.text, document.documentElement.lang)));
}

export const chosenLanguage = () => find("#language", document, HTMLSelectElement).value;
