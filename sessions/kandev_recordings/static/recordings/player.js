/** Plays the server's mix of the tracks, and keeps the timeline and the transcript in step with it. */

import { announce } from "/static/workbench/announce.js";
import { find, findAll, on } from "/static/workbench/dom.js";
import { gettext } from "/static/workbench/i18n.js";
import { clock } from "./clock.js";

const SKIP_SECONDS = 5;

const audio = () => document.querySelector("audio");
/** @param {HTMLElement} sentence */
const momentOf = (sentence) => Number(sentence.dataset.at);
/** @type {HTMLElement[]} */
let sentences = [];
/** @type {HTMLElement | undefined} */
let current;
/** @type {Set<string>} */
const muted = new Set();
let dragging = false;
let position = 0;

/** @param {HTMLElement} sentence */
function inView(sentence) {
  const { top, bottom } = sentence.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** @param {number} seconds */
function show(seconds) {
  position = seconds;
  const reached = sentences.findLast((sentence) => momentOf(sentence) <= seconds + 0.02);
  if (reached !== current) {
    // It follows along only for a reader who has not scrolled away.
    if (current && inView(current) && audio()?.paused === false) reached?.scrollIntoView({ block: "nearest" });
    current?.removeAttribute("aria-current");
    current = reached;
    current?.setAttribute("aria-current", "true");
  }
  const timeline = document.getElementById("timeline");
  timeline?.style.setProperty("--played", `${Math.min(100, (100 * seconds) / Number(timeline.dataset.seconds))}%`);
  if (!audio()) return;
  const slider = find("#seek", document, HTMLInputElement);
  slider.valueAsNumber = seconds;
  slider.ariaValueText = find("#position").textContent = clock(seconds);
}

/**
 * @param {number} seconds
 * @param {{play?: boolean, reveal?: boolean}} [options]
 */
function goTo(seconds, { play = false, reveal = false } = {}) {
  const player = audio();
  if (player) player.currentTime = seconds;
  if (play) resume();
  show(seconds);
  if (reveal) current?.scrollIntoView({ block: "center" });
}

function resume() {
  const player = audio();
  if (player?.error) reload();
  // A failure is reported by the error event, and a pause that comes first is none.
  player?.play().catch(() => {});
}

function reload() {
  const player = audio();
  if (!player) return;
  const { currentTime, paused } = player;
  const address = new URL(player.src);
  address.searchParams.delete("mute");
  for (const id of muted) address.searchParams.append("mute", id);
  player.src = address.href;
  player.currentTime = currentTime;
  if (!paused) player.play().catch(() => {});
}

/** @param {boolean} playing */
function showButton(playing) {
  const [shown, hidden] = (playing ? ["#pause", "#play"] : ["#play", "#pause"]).map((id) => find(id));
  shown.hidden = false;
  if (document.activeElement === hidden) shown.focus();
  hidden.hidden = true;
}

// Media events do not bubble, and the player may be replaced.
document.addEventListener("play", () => showButton(true), true);
document.addEventListener("pause", () => showButton(false), true);
document.addEventListener("timeupdate", () => !dragging && audio()?.readyState && show(audio()?.currentTime ?? 0), true);
document.addEventListener(
  "error",
  ({ target }) => {
    if (target !== audio()) return;
    audio()?.pause();
    announce(gettext("The audio cannot be played. It may have been erased, or the server cannot be reached."), { error: true });
  },
  true,
);

on(document, "click", "#play", resume);
on(document, "click", "#pause", () => audio()?.pause());
on(document, "input", "#seek", (slider) => {
  dragging = true;
  show(/** @type {HTMLInputElement} */ (slider).valueAsNumber);
});
on(document, "change", "#seek", (slider) => {
  dragging = false;
  goTo(/** @type {HTMLInputElement} */ (slider).valueAsNumber);
});
on(document, "keydown", "#seek, #play, #pause", (_control, event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey) return;
  event.preventDefault();
  goTo(Math.max(0, (audio()?.currentTime ?? 0) + direction * SKIP_SECONDS));
});
on(document, "change", "#speed", (select) => {
  const rate = Number(/** @type {HTMLSelectElement} */ (select).value);
  Object.assign(audio() ?? {}, { playbackRate: rate, defaultPlaybackRate: rate });
});
on(document, "change", "[data-hears]", (box) => {
  if (!muted.delete(box.dataset.hears ?? "")) muted.add(box.dataset.hears ?? "");
  reload();
});
on(document, "click", ".lane", (lane, event) => {
  const { left, width } = lane.getBoundingClientRect();
  goTo(((event.clientX - left) / width) * Number(find("#timeline").dataset.seconds), { play: true, reveal: !audio() });
});
on(document, "click", ".playable:not(.correcting) [data-at]", (sentence) => {
  if (getSelection()?.isCollapsed) goTo(momentOf(sentence), { play: true });
});
on(document, "click", ".moment", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.getAttribute("href"));
  goTo(askedMoment() ?? 0, { play: true, reveal: !link.closest("#transcript") });
});

function askedMoment() {
  const seconds = Number.parseFloat(new URLSearchParams(location.search).get("t") ?? "");
  return Number.isFinite(seconds) ? Math.max(0, seconds) : undefined;
}

function readPage() {
  sentences = findAll("[data-at]");
  for (const box of findAll("[data-hears]")) Object.assign(box, { checked: !muted.has(box.dataset.hears ?? "") });
}

document.addEventListener("region-replaced", (event) => {
  readPage();
  if (/** @type {CustomEvent} */ (event).detail === "player") {
    if (muted.size) reload();
    if (position) goTo(position);
  } else if (position) show(position);
});
readPage();
const asked = askedMoment();
if (asked !== undefined) goTo(asked, { reveal: true });
