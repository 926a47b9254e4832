/** Fills the choice of spoken language, with names in the reader's own. */

import { find } from "/static/workbench/dom.js";

const names = new Intl.DisplayNames(document.documentElement.lang, { type: "language" });

function fill() {
  const select = document.querySelector("select[data-languages]");
  if (!(select instanceof HTMLSelectElement) || select.length > 1) return;
  const { languages = "", chosen } = select.dataset;
  const options = languages.split(" ").map((code) => new Option(names.of(code), code, code === chosen, code === chosen));
  select.append(...options.sort((one, other) => one.text.localeCompare(other.text, document.documentElement.lang)));
}

document.addEventListener("region-replaced", fill);
fill();

export const chosenLanguage = () => find("#language", document, HTMLSelectElement).value;
