/** A small edit. What was typed stays in this tab, with the version it began from, until it is saved or cancelled. */

import { announce } from "/static/workbench/announce.js";
import { confirmed } from "/static/workbench/confirm.js";
import { find } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";
import { whileBusy } from "/static/workbench/submit.js";
import { about, task } from "./place.js";

/** It fires `ended`, and `outdated` when a save has met a newer version. */
export const editor = find("#file-editor", document, HTMLFormElement);
const box = find("#file-text", editor, HTMLTextAreaElement);
const [notice, replace] = [find("[role=alert]", editor), find("#replace-file")];
const route = `/api/tasks/${task}/files/content`;
let editing = { path: "", version: "" };

const PREFIX = `kandev.edit.${task}.`;
/** @param {string} path */
const draftOf = (path) => JSON.parse(sessionStorage.getItem(PREFIX + path) ?? "null");

/**
 * @param {string} path
 * @param {{text: string, version: string}} file
 */
function open(path, { text, version }) {
  editing = { path, version };
  find("label", editor).textContent = path;
  [box.value, notice.hidden, editor.hidden] = [text, true, false];
}

/** Whether a save has met a newer version, which then shows below the edit. */
export const isOutdated = () => !notice.hidden && !replace.hidden;

/**
 * Show the unsaved edit of this file, or else no editor.
 * @param {string} path
 */
export function resume(path) {
  if (path === editing.path && !editor.hidden) return;
  const draft = draftOf(path);
  if (draft) open(path, draft);
  else editor.hidden = true;
}

/**
 * @param {string} path
 * @param {() => boolean} isWanted The person may have gone on to another file while this one came.
 */
export async function begin(path, isWanted) {
  const file = await request("GET", about(route, path));
  if (isWanted()) open(path, file);
}

/** @param {number} line */
export function putCaretOn(line) {
  const lines = box.value.split("\n");
  const place = lines.slice(0, Math.max(0, line - 1)).reduce((sum, text) => sum + text.length + 1, 0);
  box.setSelectionRange(place, place);
  box.focus();
  box.scrollTop = (box.scrollHeight * line) / lines.length - box.clientHeight / 3;
}

/** @param {string} path */
function end(path) {
  sessionStorage.removeItem(PREFIX + path);
  if (path !== editing.path) return;
  editor.hidden = true;
  editor.dispatchEvent(new Event("ended"));
}

/** @param {string} version The one to write over. */
async function save(version) {
  const { path } = editing;
  try {
    await request("PUT", route, { path, version, text: box.value });
  } catch (error) {
    const { code, message } = /** @type {import("/static/workbench/http.js").Refusal} */ (error);
    if (path !== editing.path || editor.hidden) return announce(`${path}: ${message}`, { error: true });
    [find("p", notice).textContent, notice.hidden, replace.hidden] = [message, false, code !== "file_changed"];
    if (code === "file_changed") editor.dispatchEvent(new Event("outdated"));
    return;
  }
  announce(gettext("Saved"));
  end(path);
  document.dispatchEvent(new Event("files-changed"));
}

box.addEventListener("input", () => sessionStorage.setItem(PREFIX + editing.path, JSON.stringify({ text: box.value, version: editing.version })));
box.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  editor.requestSubmit();
});
editor.addEventListener("submit", (event) => {
  event.preventDefault();
  whileBusy(editor, () => save(editing.version));
});
replace.addEventListener("click", () => {
  const seen = document.querySelector("#file-view:not([hidden]) #file-header")?.getAttribute("data-version");
  whileBusy(editor, () => save(seen || editing.version));
});
find("#cancel-edit").addEventListener("click", async () => {
  const { path } = editing;
  if (!draftOf(path) || (await confirmed(gettext("Discard your edit?"), gettext("Discard")))) end(path);
});
addEventListener("beforeunload", (event) => Object.keys(sessionStorage).some((key) => key.startsWith(PREFIX)) && event.preventDefault());
