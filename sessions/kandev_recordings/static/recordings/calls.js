/**
 * The forms of a session's page, which call the REST API.
 *
 * `data-call="METHOD URL"` sends the fields as JSON, those with `data-many` as a list.
 * With `data-edits` it sends only those that were changed, each with
 * what it showed. `data-ask` asks first, and `data-then` is where to go afterwards. A field that still has the value
 * of its `data-chosen` is left out, since somebody else may have chosen another.
 * `data-list="URL"` adds the text of its box to a list, and its `data-removes` buttons take an item out.
 */

import { announceError, speak } from "/static/workbench/announce.js";
import { confirmed } from "/static/workbench/confirm.js";
import { find, findAll, on } from "/static/workbench/dom.js";
import { Refusal, newId, request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";
import { changedFields, inOrder, takeText, whileBusy } from "/static/workbench/submit.js";
import { refresh } from "./regions.js";
import { timeZone } from "./zone.js";

/** Forms that were told of somebody else's change, and whose next Save replaces it. */
const insisting = new WeakSet();
/** Each form's `request_id`, kept until it is taken, so that sending it again after a lost answer acts once. */
const requestIds = new WeakMap();
const inTurn = inOrder();

/** @param {HTMLFormElement} form */
export function editsIn(form) {
  const { now, before } = changedFields(form);
  const seen = insisting.has(form) ? [] : Object.entries(before).map(([name, value]) => [`previous_${name}`, value]);
  return { ...now, ...Object.fromEntries(seen) };
}

/** @param {HTMLFormElement} form */
function fieldsOf(form) {
  const moments = [...form.querySelectorAll("input")].filter((input) => input.dataset.moment);
  const exact = moments.map(({ name, value }) => [name, new Date(value).toISOString()]);
  const fields = new FormData(form);
  for (const field of findAll("[data-chosen]", form)) {
    const name = field.getAttribute("name") ?? "";
    if (fields.get(name) === field.dataset.chosen) fields.delete(name);
  }
  const lists = findAll("[data-many]", form).map((field) => field.getAttribute("name") ?? "");
  const listed = lists.map((name) => [name, fields.getAll(name)]);
  if (!requestIds.has(form)) requestIds.set(form, newId());
  const values = Object.fromEntries([...fields, ...exact, ...listed]);
  return { ...values, time_zone: timeZone, request_id: requestIds.get(form) };
}

/**
 * Resolves to whether it was taken. A refusal is shown on the form.
 * @param {HTMLFormElement} form
 * @param {() => Promise<unknown>} send
 */
export async function attempt(form, send) {
  const problem = /** @type {HTMLElement | null} */ (form.querySelector(".errorlist"));
  try {
    await send();
    speak(gettext("Saved"));
    return true;
  } catch (error) {
    if (problem && error instanceof Refusal) {
      if (error.code === "CHANGED_MEANWHILE") insisting.add(form);
      // The API names the field first, by a name that the page does not use.
      Object.assign(problem, { textContent: error.message.replace(/^[a-z_]+: /, ""), hidden: false });
    } else announceError(error);
    return false;
  }
}

on(document, "submit", "form[data-call]", async (element, event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (element);
  const { call = "", ask, then, edits } = form.dataset;
  const [method, url] = call.split(" ");
  if (ask && !(await confirmed(ask, event.submitter?.textContent?.trim()))) return;
  const send = () => request(method, url, edits === undefined ? fieldsOf(form) : editsIn(form));
  const taken = await whileBusy(form, () => attempt(form, send));
  if (taken) requestIds.delete(form);
  if (taken && then) return location.assign(then);
  if (taken) form.closest("dialog")?.close();
  // After a refusal too, which often means that the page is out of date.
  if (taken !== undefined) refresh().catch(() => {});
});
document.addEventListener("reset", ({ target }) => target && insisting.delete(target));

/**
 * @param {HTMLFormElement} form
 * @param {{add?: string[], remove?: string[]}} change
 */
async function changeList(form, change) {
  find(".errorlist", form).hidden = true;
  const taken = await inTurn(() => attempt(form, () => request("PATCH", form.dataset.list ?? "", change)));
  if (taken) refresh().catch(announceError);
  return taken;
}

on(document, "submit", "form[data-list]", async (form, event) => {
  event.preventDefault();
  const { text, giveBack } = takeText(find("input", form, HTMLInputElement));
  if (text.trim() && !(await changeList(/** @type {HTMLFormElement} */ (form), { add: [text] }))) giveBack();
});
on(document, "click", "[data-removes]", (button) => {
  const form = /** @type {HTMLFormElement} */ (button.closest("form"));
  find("input", form).focus();
  changeList(form, { remove: [button.dataset.removes ?? ""] });
});

// A time is typed in the reader's own zone.
on(document, "click", "[data-opens]", () => {
  for (const input of findAll("[data-moment]")) {
    const moment = new Date(input.dataset.moment ?? "");
    input.setAttribute("value", new Date(+moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16));
  }
});
