/** The diff: loading it, folding its files, and the ways of looking at it. */

import { announceError } from "../announce.js";
import { element, find, findAll, keepingFocus, on } from "../dom.js";
import { request } from "../http.js";
import { coalesced } from "../live.js";
import { taskOf } from "../workflow/moves.js";

export const review = find("#review");
export let task = taskOf(review);
const REST_MILLISECONDS = 500;

const summary = () => document.getElementById("review-summary")?.dataset ?? {};
/** Return the state id of the diff on the screen. */
export const shownState = () => summary().state ?? "";
/** @param {Element} part */
export const fileOf = (part) => /** @type {HTMLDetailsElement} */ (part.closest(".changed-file"));
const files = () => /** @type {HTMLDetailsElement[]} */ (findAll(".changed-file", review));
/** @param {string | undefined} path */
export const fileNamed = (path) => files().find((file) => file.dataset.path === path);

// Loading

/** What the reader has folded or unfolded, by path. @type {Map<string, boolean>} */
const unfolded = new Map();
/** How often More context was pressed, by path. @type {Map<string, string>} */
const contexts = new Map();
let shown = "";

/** @param {string} html */
export function show(html) {
  if (html === shown) return;
  keepingFocus(review, () => {
    review.innerHTML = shown = html;
    showViewed();
    for (const file of files()) {
      const path = file.dataset.path ?? "";
      file.open = unfolded.get(path) ?? (file.open && !file.matches(".is-viewed"));
      if (contexts.has(path)) find(".file-patch", file).replaceChildren();
      fill(file);
    }
  });
  drawn();
}

/**
 * Empty the diff for another task, on a page that fetches each one's diff by itself.
 * @param {string} id
 */
export function turnTo(id) {
  task = review.dataset.task = id;
  shown = "";
  unfolded.clear();
  contexts.clear();
  review.replaceChildren();
}

function drawn() {
  showSides();
  review.dispatchEvent(new Event("drawn"));
}

/** @param {Error} error */
function showFailure(error) {
  if (!shown) review.replaceChildren(element("p", { className: "empty muted" }, error.message));
}

let load = () => request("GET", `/tasks/${task}/changes/files?${review.dataset.past}`).then(show, showFailure);
export const reload = coalesced(() => load(), REST_MILLISECONDS);
/** @param {() => Promise<void>} own */
export const loadWith = (own) => (load = own);

// The files may have been edited in another window.
addEventListener("focus", reload);
document.addEventListener("files-changed", reload);

/** @param {HTMLDetailsElement} file */
async function fetchPatch(file) {
  const path = file.dataset.path ?? "";
  const query = new URLSearchParams({ path, more: contexts.get(path) ?? "" });
  find(".file-patch", file).innerHTML = await request("GET", `/tasks/${task}/changes/file?${query}&${summary().past}`);
  drawn();
}

/** @param {HTMLDetailsElement} file */
function fill(file) {
  const place = find(".file-patch", file);
  if (!file.open || place.children.length) return;
  place.append(element("p", {}, element("span", { className: "spinner" })));
  fetchPatch(file).catch((error) => {
    place.replaceChildren();
    file.open = false;
    if (file.isConnected) announceError(error);
  });
}

/**
 * @param {HTMLDetailsElement} file
 * @param {boolean} open
 */
function unfold(file, open) {
  unfolded.set(file.dataset.path ?? "", (file.open = open));
}

on(review, "click", "summary", (heading) => unfolded.set(fileOf(heading).dataset.path ?? "", !fileOf(heading).open));
review.addEventListener("toggle", ({ target }) => target instanceof HTMLDetailsElement && fill(target), true);

on(review, "click", "[data-more]", async (button) => {
  const file = fileOf(button);
  contexts.set(file.dataset.path ?? "", button.dataset.more ?? "");
  await fetchPatch(file).catch(announceError);
  find("summary", file).focus({ preventScroll: true });
});

on(review, "click", "[data-goes-to]", (button) => {
  const file = fileNamed(button.dataset.goesTo);
  if (!file) return;
  unfold(file, true);
  file.scrollIntoView();
  find("summary", file).focus({ preventScroll: true });
});

// A file is one stop for Tab, and the arrow keys go through its lines.
on(review, "keydown", ".line > button", (button, event) => {
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const buttons = findAll(".line > button", fileOf(button));
  const next = by && buttons[buttons.indexOf(button) + by];
  if (!next) return;
  event.preventDefault();
  [button.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});

// Viewed marks. Each is for one version of a file, and so goes when the file changes.

const viewedKey = () => `kandev.viewed.${task}`;
/** @returns {Record<string, string | undefined>} */
const viewed = () => Object.assign(Object.create(null), JSON.parse(localStorage.getItem(viewedKey()) ?? "{}"));

function showViewed() {
  const [marks, links] = [viewed(), findAll("[data-goes-to]", review)];
  for (const [number, file] of files().entries()) {
    const isViewed = marks[file.dataset.path ?? ""] === file.dataset.version;
    find("[data-viewed]", file, HTMLInputElement).checked = isViewed;
    for (const part of [file, links[number]]) part?.classList.toggle("is-viewed", isViewed);
  }
}

on(review, "change", "[data-viewed]", (box) => {
  const [file, marks, isViewed] = [fileOf(box), viewed(), box.matches(":checked")];
  marks[file.dataset.path ?? ""] = isViewed ? file.dataset.version : undefined;
  localStorage.setItem(viewedKey(), JSON.stringify(marks));
  showViewed();
  if (!isViewed) return;
  unfolded.delete(file.dataset.path ?? "");
  file.open = false;
  find("summary", file).focus();
});

// Side by side

const SIDES = "kandev.side-by-side";
const sides = /** @type {HTMLInputElement | null} */ (document.getElementById("side-by-side"));

/** Lay the diff out side by side, by copying each unchanged line for the old side. The style sheet does the rest. */
function showSides() {
  review.classList.toggle("two-sides", Boolean(sides?.checked));
  if (!sides?.checked) return;
  for (const line of findAll(".line.same:not([data-has-twin])", review)) {
    const number = element("span", { className: "number" }, line.dataset.old ?? "");
    line.dataset.hasTwin = "";
    line.before(element("div", { className: "line twin", ariaHidden: "true" }, number, find("code", line).cloneNode(true)));
  }
}

if (sides) sides.checked = localStorage.getItem(SIDES) === "true";
sides?.addEventListener("change", () => {
  localStorage.setItem(SIDES, String(sides.checked));
  showSides();
});
