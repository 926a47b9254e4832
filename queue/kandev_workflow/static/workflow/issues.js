/** An issue's address, pasted into New task, brings its title and text. */

import { announceError } from "/static/workbench/announce.js";
import { find, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";

const ISSUE = /^https?:\/\/\S+\/(issues|work_items)\/\d+\/?([?#]\S*)?$/;

on(document, "input", "[data-starts]:has([name=title]) :is([name=title], textarea)", async (box, event) => {
  const form = /** @type {HTMLElement} */ (box.closest("[data-starts]"));
  const fields = [find("[name=title]", form, HTMLInputElement), find("textarea", form, HTMLTextAreaElement)];
  const url = fields.find((field) => field === event.target)?.value.trim() ?? "";
  if (!(event instanceof InputEvent) || event.inputType !== "insertFromPaste" || !ISSUE.test(url)) return;
  try {
    const route = `/api/workspaces/${form.dataset.starts}/issue`;
    const { title, description } = await request("GET", `${route}?${new URLSearchParams({ url })}`);
    for (const [number, field] of fields.entries()) {
      // What the person has typed stays.
      if (["", url].includes(field.value.trim())) field.value = number ? description : title;
    }
  } catch (error) {
    if (/** @type {{code?: string}} */ (error).code !== "no_forge") announceError(error);
  }
});
