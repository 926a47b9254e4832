/** The comparison: its buttons, and the diffs, which are fetched again only when an attempt's files have changed. */

import { announceError } from "../announce.js";
import { confirmed } from "../confirm.js";
import { element, find, findAll, keepingFocus, on } from "../dom.js";
import { request } from "../http.js";
import { gettext } from "../i18n.js";
import { coalesced } from "../live.js";
import "./choices.js";

const [comparison, files] = [find("#comparison"), find("#compared-files")];
const facts = () => find("#attempts").dataset;
/** @param {Element} part */
const attemptOf = (part) => /** @type {HTMLElement} */ (part.closest("[data-attempt]")).dataset.attempt;
const refresh = () => comparison.dispatchEvent(new Event("outdated"));

on(comparison, "click", "[data-keeps]", async (button) => {
  // Read before the question, since the page may be redrawn behind it.
  const [task, shown] = [attemptOf(button), facts().open?.match(/\S+/g)];
  const stops = findAll("[data-at-work]", comparison).some((each) => each.dataset.attempt !== task);
  const question = gettext("Another attempt has not finished. Stop it, and keep this one?");
  if (stops && !(await confirmed(question, button.textContent?.trim()))) return;
  try {
    await request("POST", `/api/tasks/${task}/keep`, { attempt_ids: shown });
    location.assign(`/tasks/${task}#changes`);
  } catch (error) {
    announceError(error);
    refresh();
  }
});

on(comparison, "click", "[data-unarchives]", async (button) => {
  await request("POST", `/api/tasks/${attemptOf(button)}/unarchive`).catch(announceError);
  refresh();
});

// The attempt that this page was opened for may be archived by now.
on(comparison, "click", "#open-try", (button) => find("#try-with form").setAttribute("action", button.dataset.action ?? ""));

// Diffs

/** What the reader has folded or unfolded, by path. @type {Map<string | undefined, boolean>} */
const unfolded = new Map();
/** @type {string | undefined} */
let shownStates;

/** @param {HTMLDetailsElement} file */
async function fill(file) {
  const versions = find(".versions", file);
  if (!file.open || versions.children.length) return;
  try {
    versions.innerHTML = await request("GET", `${files.dataset.file}?${new URLSearchParams({ path: file.dataset.path ?? "" })}`);
  } catch (error) {
    file.open = false;
    announceError(error);
  }
}

const load = coalesced(async () => {
  const states = facts().states;
  if (states === shownStates) return;
  try {
    const html = await request("GET", files.dataset.files ?? "");
    shownStates = states;
    keepingFocus(files, () => (files.innerHTML = html));
  } catch (error) {
    return files.replaceChildren(element("p", { className: "muted" }, /** @type {Error} */ (error).message));
  }
  for (const file of /** @type {HTMLDetailsElement[]} */ (findAll("details", files))) file.open = unfolded.get(file.dataset.path) ?? file.open;
}, 1000);

function draw() {
  // A test says what failed at its end.
  for (const output of findAll(".output", comparison)) output.scrollTop = output.scrollHeight;
  find("#attempts").scrollLeft = scrolled;
  load();
}

let scrolled = 0;
comparison.addEventListener("scroll", () => (scrolled = find("#attempts").scrollLeft), true);
on(files, "click", "summary", (summary) => {
  const file = /** @type {HTMLDetailsElement} */ (summary.parentElement);
  unfolded.set(file.dataset.path, !file.open);
});
files.addEventListener("toggle", ({ target }) => fill(/** @type {HTMLDetailsElement} */ (target)), true);
comparison.addEventListener("refreshed", draw);
document.addEventListener("workspace-changed", load);
draw();
