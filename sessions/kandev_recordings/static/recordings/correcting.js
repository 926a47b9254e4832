/** While Correct is pressed, a sentence that is chosen gives way to a small form. */

import { find, findAll, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { whileBusy } from "/static/workbench/submit.js";
import { attempt, editsIn } from "./calls.js";
import { refresh } from "./regions.js";

const SENTENCE = ".correcting [data-at]";
/** @type {{save: () => Promise<unknown>} | undefined} */
let editor;

const isOn = () => document.getElementById("correct")?.ariaPressed === "true";

function mark() {
  find("#transcript").classList.toggle("correcting", isOn());
  for (const sentence of findAll("[data-at]")) {
    sentence.role = isOn() ? "button" : null;
    if (isOn()) sentence.tabIndex = 0;
    else sentence.removeAttribute("tabindex");
  }
}

/** @param {HTMLElement} sentence */
function open(sentence) {
  const template = find("#sentence-editor", document, HTMLTemplateElement);
  const form = /** @type {HTMLFormElement} */ (document.importNode(find("form", template.content), true));
  const [box, choice] = [find("textarea", form, HTMLTextAreaElement), find("select", form, HTMLSelectElement)];
  const url = `${template.dataset.url}/${sentence.id.replace("sentence-", "")}`;
  box.defaultValue = sentence.textContent ?? "";
  choice.value = sentence.dataset.speaker ?? /** @type {HTMLElement} */ (sentence.closest(".block")).dataset.speaker ?? "";
  const speaker = choice.value;

  function close() {
    editor = undefined;
    sentence.hidden = false;
    sentence.focus({ preventScroll: true });
    form.remove();
    form.dispatchEvent(new Event("close"));
  }

  const save = () =>
    whileBusy(form, async () => {
      const changes = { ...editsIn(form), ...(choice.value !== speaker && { discord_user_id: choice.value }) };
      if (!Object.keys(changes).length) return close();
      choice.disabled = true;
      const taken = await attempt(form, () => request("PATCH", url, changes));
      choice.disabled = false;
      if (!taken) return;
      // The next sentence may be opened before the page is drawn again.
      sentence.textContent = box.value.trim().replace(/\s+/g, " ");
      sentence.dataset.speaker = choice.value;
      close();
      refresh().catch(() => {});
    });

  form.addEventListener("reset", close);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    save();
  });
  form.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") close();
    if (event.key === "Enter" && event.target === box) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  editor = { save };
  sentence.after(form);
  sentence.hidden = true;
  box.focus();
}

/** @param {HTMLElement} sentence */
async function choose({ id }) {
  await editor?.save();
  const sentence = document.getElementById(id);
  if (!editor && sentence) open(sentence);
}

on(document, "click", "#correct", async (button) => {
  await editor?.save();
  if (editor) return;
  button.ariaPressed = String(!isOn());
  find("#correct-help").hidden = !isOn();
  mark();
});
on(document, "click", SENTENCE, choose);
on(document, "keydown", SENTENCE, (sentence, event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  choose(sentence);
});
document.addEventListener("region-replaced", (event) => /** @type {CustomEvent} */ (event).detail === "transcript" && mark());
