/** The Files tab. It shows the tree, one file or its editor, as the address says. */

import { announceError } from "/static/workbench/announce.js";
import { find, keepingFocus, on } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { inOrder, whileBusy } from "/static/workbench/submit.js";
import { begin, editor, isOutdated, putCaretOn, resume } from "./editor.js";
import { chosenLines, drawChoice, firstLine, goToLines } from "./lines.js";
import { about, addressOf, placeInAddress, task } from "./place.js";
import { endSearch } from "./search.js";
import { refreshTree, reveal, tree } from "./tree.js";

const [panel, view] = [find("#files"), find("#file-view")];
// One fetch at a time, or a slow answer would take the place of a later one.
const inTurn = inOrder();
/** The open file, or "" for the tree. */
let path = "";
let drawn = "";

/** @param {string} wanted */
async function fetchFile(wanted) {
  const html = await request("GET", about(`/tasks/${task}/files/file`, wanted));
  if (html === drawn) return;
  const top = wanted === view.dataset.path ? find("#file-body").scrollTop : 0;
  keepingFocus(view, () => (view.innerHTML = drawn = html));
  view.dataset.path = wanted;
  find("#file-body").scrollTop = top;
  drawChoice();
}

function draw() {
  tree.hidden = Boolean(path);
  view.hidden = !path || !(editor.hidden || isOutdated());
}

/** @param {{path: string, lines: string}} place */
async function go(place) {
  const takesFocus = panel.contains(document.activeElement) || document.activeElement === document.body;
  if (place.path) await fetchFile(place.path);
  const isFile = place.path && !view.querySelector("[data-is-folder]");
  const row = isFile ? find("#file-name") : await reveal(place.path);
  const left = path;
  path = isFile ? place.path : "";
  resume(path);
  draw();
  if (isFile) goToLines(place.lines);
  const cameFrom = [...tree.querySelectorAll("a")].find((link) => new URLSearchParams(link.hash.split("?")[1]).get("path") === left);
  if (takesFocus) ((!isFile && cameFrom) || row)?.focus();
}

function refresh() {
  // An edit stands on what was shown when it began.
  if (panel.checkVisibility()) inTurn(async () => (!path ? refreshTree() : editor.hidden && fetchFile(path))).catch(announceError);
}

panel.addEventListener("shown", () => {
  const place = placeInAddress();
  if (place) {
    endSearch();
    panel.classList.add("fetching");
    return inTurn(() => go(place)).catch(announceError).finally(() => panel.classList.remove("fetching"));
  }
  // So that Back and a reload lead here.
  history.replaceState(null, "", addressOf(path, path && chosenLines()));
  refresh();
});

find("#reload-files").addEventListener("click", refresh);
addEventListener("focus", refresh);
document.addEventListener("files-changed", refresh);

// The task's header is redrawn live, and its mark changes as turns start and end.
const workMark = () => find("[data-work-mark]").dataset.workMark;
let mark = workMark();
document.addEventListener("refreshed", () => mark !== (mark = workMark()) && refresh());

on(view, "click", "#edit-file", (button) =>
  whileBusy(button, async () => {
    const asked = path;
    await begin(asked, () => path === asked).catch(announceError);
    draw();
    if (!editor.hidden) putCaretOn(firstLine());
  }),
);
editor.addEventListener("outdated", () => inTurn(() => fetchFile(path)).then(draw, announceError));
editor.addEventListener("ended", () => {
  draw();
  document.getElementById("edit-file")?.focus();
  refresh();
});
