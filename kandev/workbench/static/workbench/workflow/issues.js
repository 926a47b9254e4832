/** New task's picker of open issues. An address that is pasted is picked too, and what the agent will be told is shown. */

import { find, findAll, on } from "../dom.js";
import { request } from "../http.js";
import { gettext } from "../i18n.js";

const ADDRESS = /^https?:\/\/\S+\/(issues|work_items|pulls?|merge_requests)\/\d+([/?#]\S*)?$/i;

/** @typedef {{url: string, number: number, title: string, task_id: string | null}} Issue */

for (const part of findAll("[data-issues]")) {
  const form = /** @type {HTMLFormElement} */ (part.closest("form"));
  const route = `/api/workspaces/${find("[data-starts]", form).dataset.starts}`;
  const [picker, version] = [find("select", part, HTMLSelectElement), find("input", part, HTMLInputElement)];
  const [note, text] = [find("[role=status]", part), find("pre", part)];
  const title = find("[name=title]", form, HTMLInputElement);
  let shown = "";

  /** @type {(said: string, description?: string) => void} */
  function show(said, description = "") {
    [note.textContent, note.hidden, text.textContent, text.hidden] = [said, !said, description, !description];
  }

  /** @type {(url: string, label: string) => HTMLOptionElement} */
  function optionFor(url, label) {
    const option = [...picker.options].find(({ value }) => value === url) ?? picker.appendChild(new Option("", url));
    return Object.assign(option, { text: label });
  }

  async function list() {
    try {
      /** @type {{issues: Issue[]}} */
      const { issues } = await request("GET", `${route}/issues`);
      for (const { url, number, title: name, task_id } of issues) {
        optionFor(url, `#${number} ${name}${task_id ? ` · ${gettext("has a task")}` : ""}`).disabled = Boolean(task_id);
      }
    } catch (error) {
      if (!picker.value) show(/** @type {Error} */ (error).message);
    }
  }

  async function read() {
    const url = (shown = picker.value);
    [version.value, title.placeholder] = ["", ""];
    show(url && gettext("Loading…"));
    if (!url) return;
    const source = await request("GET", `${route}/issue?${new URLSearchParams({ url })}`).catch((error) => error);
    // Another may have been picked meanwhile.
    if (shown !== url) return;
    if (source instanceof Error) return show(source.message);
    if (picker.selectedOptions[0]?.text === url) optionFor(url, source.title);
    version.value = source.version;
    // From the forge's own words on, which are what a person has to judge.
    show("", source.description.slice(source.description.search(/^```/m)));
    title.placeholder = source.title;
  }

  optionFor("", gettext("None"));
  picker.addEventListener("change", read);
  // The issue may have changed since it was shown.
  form.addEventListener("refused", () => picker.ariaInvalid && read());
  form.addEventListener("reset", () => setTimeout(read));
  on(form, "input", "[name=title], textarea", (box, event) => {
    const field = /** @type {HTMLInputElement} */ (box);
    const url = field.value.trim();
    if (!(event instanceof InputEvent) || event.inputType !== "insertFromPaste" || !ADDRESS.test(url)) return;
    if (![...picker.options].some(({ value }) => value === url)) optionFor(url, url);
    [picker.value, field.value] = [url, ""];
    field.dispatchEvent(new Event("input", { bubbles: true }));
    read();
  });
  const dialog = form.closest("dialog");
  if (dialog) on(document, "click", `[data-opens=${dialog.id}]`, list);
  else list();
}
