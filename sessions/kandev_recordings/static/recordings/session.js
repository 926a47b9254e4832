/**
 * A session's page. Its forms call the REST API:
 * `data-call="METHOD URL"` sends the fields as JSON, `data-list` names the one that is a list, `data-ask` asks first,
 * and `data-then` is where to go afterwards.
 */

import { refresh } from "./regions.js";
import "./languages.js";
import "./player.js";
import { announceError, speak } from "/static/workbench/announce.js";
import { confirmed } from "/static/workbench/confirm.js";
import { find, on } from "/static/workbench/dom.js";
import { Refusal, request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";

const POLL_MILLISECONDS = 1500;

/**
 * @param {HTMLFormElement} form
 * @param {string} [removed] An item of the list to leave out.
 */
async function call(form, removed) {
  const { call = "", list, then } = form.dataset;
  const [method, url] = call.split(" ");
  const fields = new FormData(form);
  const items = list && fields.getAll(list).filter((item) => String(item).trim() && item !== removed);
  const problem = /** @type {HTMLElement | null} */ (form.querySelector(".errorlist"));
  try {
    await request(method, url, list ? { [list]: items } : Object.fromEntries(fields));
    if (then) return location.assign(then);
    if (problem) problem.hidden = true;
    form.closest("dialog")?.close();
    if (list) form.reset();
    await refresh();
    speak(gettext("Saved"));
  } catch (error) {
    if (!problem || !(error instanceof Refusal)) return announceError(error);
    // The API names the field first, by a name that the page does not use.
    problem.textContent = error.message.replace(/^[a-z_]+: /, "");
    problem.hidden = false;
  }
}

on(document, "submit", "form[data-call]", async (form, event) => {
  event.preventDefault();
  const { ask } = form.dataset;
  if (!ask || (await confirmed(ask, event.submitter?.textContent?.trim()))) call(/** @type {HTMLFormElement} */ (form));
});
on(document, "click", "[data-removes]", (button) => {
  const form = /** @type {HTMLFormElement} */ (button.closest("form"));
  find("input[list]", form).focus();
  call(form, button.dataset.removes);
});

/** While a recording is open or being transcribed, follow it. */
async function follow(seen = "") {
  const { state = "", status = "" } = find("#state").dataset;
  if (["recording", "transcribing"].includes(state) && !document.hidden) {
    try {
      const now = JSON.stringify(await request("GET", status));
      if (now !== seen) await refresh();
      seen = now;
      if (find("#state").dataset.state === "ready") speak(gettext("The transcript is ready."));
    } catch (error) {
      if (error instanceof Refusal && error.code === "NOT_FOUND") return location.reload();
    }
  }
  setTimeout(follow, POLL_MILLISECONDS, seen);
}

if (document.querySelector("#state")) follow();
