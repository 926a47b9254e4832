/** The pane beside the list: one task's words, request, diff and buttons. On a narrow screen it takes the list's place. */

import "../changes/comments.js";
import { announceError } from "../announce.js";
import { loadWith, reload, review, show, shownState, turnTo } from "../changes/diff.js";
import { element, find, findAll, keepingFocus } from "../dom.js";
import { Refusal, request } from "../http.js";
import { coalesced } from "../live.js";

export const pane = find("#detail");
const changed = find("#changed");
// A key that is held down passes over many tasks, and each diff costs the server several calls of git.
const DIFF_AFTER_MILLISECONDS = 80;
// A diff that was fetched ahead is checked if the reader stays, since the files may have been edited by hand.
const CHECK_AFTER_MILLISECONDS = 1500;

/** The id of the task in the pane, or "". */
export let task = "";
/** What the server said of it. @type {DOMStringMap} */
export let facts = {};
/** @type {Map<string | undefined, string>} */
const shownParts = new Map();
// An answer counts only if no later request has been made.
let [asked, diffAsked] = [0, 0];
/** The task after this one. Its diff is fetched while this one is read. @type {string | undefined} */
let next;
/** @type {{id: string, html: Promise<string>} | undefined} */
let ahead;
/** The latest request for the pane. */
let loading = Promise.resolve();

export const isNarrow = () => matchMedia("(max-width: 900px)").matches;
export const isInSight = () => Boolean(task) && pane.offsetParent !== null;
export const hasDiff = () => document.getElementById("review-summary") !== null;

/** Say, once, whether what a yes would mean has changed under the reader. */
export function takeChange() {
  const hasChanged = !changed.hidden;
  changed.hidden = true;
  return hasChanged;
}

/**
 * @param {string} id Empty closes the pane.
 * @param {string} [following]
 */
export function showTask(id, following) {
  next = following;
  if (id === task) return;
  [task, facts, changed.hidden] = [id, {}, true];
  [asked, diffAsked] = [asked + 1, diffAsked + 1];
  pane.dataset.task = id;
  shownParts.clear();
  for (const part of findAll("[data-part]", pane)) part.replaceChildren();
  turnTo(id);
  find("#detail-body").scrollTop = 0;
  pane.dispatchEvent(new Event("turned"));
  if (!id) return;
  load();
  const fetched = ahead?.id === id ? ahead.html : undefined;
  ahead = undefined;
  if (fetched) showFetched(fetched);
  else later(DIFF_AFTER_MILLISECONDS, loadDiff);
}

/** Do this after a while, unless another diff has been asked for by then. @type {(milliseconds: number, work: () => unknown) => void} */
function later(milliseconds, work) {
  const mine = diffAsked;
  setTimeout(() => mine === diffAsked && work(), milliseconds);
}

/** @type {(id: string) => Promise<string>} */
const diffOf = (id) => request("GET", `/inbox/tasks/${id}/diff`);

function fetchAhead() {
  if (next && next !== ahead?.id) ahead = { id: next, html: diffOf(next).catch(() => "") };
}

/**
 * Show the diff that was fetched ahead, if the task's files are still those.
 * @param {Promise<string>} fetched
 */
async function showFetched(fetched) {
  const mine = diffAsked;
  const html = await fetched;
  // A refresh may overtake the first request, whose answer is then not drawn.
  for (let awaited; awaited !== loading; ) await (awaited = loading);
  if (mine !== diffAsked) return;
  const state = element("template", { innerHTML: html }).content.getElementById("review-summary")?.dataset.state;
  if (state === undefined || state !== facts.state) return loadDiff();
  show(html);
  later(DIFF_AFTER_MILLISECONDS, fetchAhead);
  later(CHECK_AFTER_MILLISECONDS, loadDiff);
}

/** @param {string} html */
function draw(html) {
  const { content } = element("template", { innerHTML: html });
  // A path in a request leads to the Files tab of the task's page.
  for (const link of findAll('[data-part=request] a[href^="#"]', content)) link.setAttribute("href", `/tasks/${task}${link.getAttribute("href")}`);
  const [before, now] = [facts, { ...find("[data-part=head]", content).dataset }];
  for (const fresh of /** @type {HTMLElement[]} */ ([...content.children])) {
    const [name, part] = [fresh.dataset.part, find(`[data-part=${fresh.dataset.part}]`, pane)];
    if (shownParts.get(name) === fresh.innerHTML) continue;
    shownParts.set(name, fresh.innerHTML);
    keepingFocus(part, () => part.replaceChildren(...fresh.childNodes));
  }
  for (const output of findAll(".output", pane)) output.scrollTop ||= output.scrollHeight;
  facts = now;
  if (before.mark === undefined) return;
  if (now.offer && now.offer !== before.offer) changed.hidden = false;
  if (now.mark !== before.mark) reload();
}

const load = () => (loading = fetchAndDraw());

async function fetchAndDraw() {
  const mine = ++asked;
  try {
    const html = task && (await request("GET", `/inbox/tasks/${task}`));
    if (html && mine === asked) draw(html);
  } catch (error) {
    if (mine !== asked) return;
    if (error instanceof Refusal && error.code === "NOT_FOUND") pane.dispatchEvent(new Event("lost"));
    else if (facts.mark === undefined) announceError(error);
  }
}

async function loadDiff() {
  const mine = ++diffAsked;
  try {
    const html = task && (await diffOf(task));
    if (!html || mine !== diffAsked) return;
    const before = hasDiff() ? shownState() : undefined;
    show(html);
    later(DIFF_AFTER_MILLISECONDS, fetchAhead);
    if (before !== undefined && before !== shownState() && facts.offer === "work") changed.hidden = false;
  } catch (error) {
    if (mine === diffAsked && !hasDiff()) review.replaceChildren(element("p", { className: "muted" }, /** @type {Error} */ (error).message));
  }
}

loadWith(loadDiff);
export const refreshPane = coalesced(load, 100, { sparing: true });
document.addEventListener("workspace-changed", () => {
  refreshPane();
  // It may have failed while the server was away.
  if (task && !hasDiff() && review.children.length) reload();
});
