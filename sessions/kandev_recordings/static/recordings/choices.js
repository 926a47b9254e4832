/** How a new recording is to be transcribed, as the page has it now. */

import { find } from "/static/workbench/dom.js";
import { chosenLanguage } from "./languages.js";

export const choices = () => ({
  language: chosenLanguage(),
  voices: find("#voices", document, HTMLSelectElement).value,
  terms: find("#terms", document, HTMLInputElement).value,
});
