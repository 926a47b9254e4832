/**
 * The composer's microphone. The server's Whisper turns what is said into text for the draft.
 *
 * @typedef {{finish: () => void, sound: Promise<Blob>, words: () => Promise<string>}} Dictation
 */

import { clock } from "/static/recordings/clock.js";
import { openMicrophone } from "/static/recordings/microphone.js";
import { sendBytes } from "/static/recordings/pieces.js";
import { announce, announceError, speak } from "/static/workbench/announce.js";
import { find } from "/static/workbench/dom.js";
import { gettext } from "/static/workbench/i18n.js";
import { untilDone, whileBusy } from "/static/workbench/submit.js";

const [start, stop, working, failed] = ["#dictate", "#dictating", "#dictated", "#dictation-failed"].map((id) => find(id));
const box = find("#prompt", document, HTMLTextAreaElement);
/** @type {Dictation[]} Those whose words are meant for the box. The first is the one that the controls show. */
const pending = [];

/** @param {HTMLElement} shown */
function show(shown) {
  const hadFocus = stop === document.activeElement || failed.contains(document.activeElement);
  for (const each of [start, stop, working, failed]) each.hidden = each !== shown;
  if (hadFocus) box.focus();
}

/** @type {(recorder: MediaRecorder) => Dictation} */
function listen(recorder) {
  const began = performance.now();
  const tick = () => {
    const seconds = (performance.now() - began) / 1000;
    find(".numeric", stop).textContent = clock(seconds);
    if (seconds >= Number(start.dataset.seconds)) recorder.stop();
  };
  const timer = setInterval(tick, 250);
  /** @type {Promise<Blob>} */
  const sound = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  sound.then(() => clearInterval(timer));
  recorder.start();
  tick();
  const words = untilDone(async () => ((await sound).size ? (await sendBytes("POST", "/api/dictation", await sound)).text : ""));
  return { finish: () => recorder.stop(), sound, words };
}

/** @type {(text: string, at: number, words: string) => string} The words, with the spaces that they need there. */
function spaced(text, at, words) {
  const [before, after] = [text[at - 1], text[at]].map((neighbour) => (words && neighbour?.trim() ? " " : ""));
  return before + words + after;
}

/** @param {string} words */
function insert(words) {
  // After a selection, and never over it: the person may have gone on typing.
  const at = box.selectionEnd;
  box.setRangeText(spaced(box.value, at, words), at, at, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
  speak(words);
}

/** Put the pending words into the box. A dictation that fails keeps its sound until it is tried again or discarded. */
async function transcribe() {
  const [first] = pending;
  show(first ? working : start);
  if (!first) return;
  const words = await first.words().catch((/** @type {Error} */ error) => error);
  if (first !== pending[0]) return;
  if (words instanceof Error) {
    find("p", failed).textContent = words.message;
    return show(failed);
  }
  pending.shift();
  if (words) insert(words);
  else announce(gettext("No speech was heard."));
  transcribe();
}

function discard() {
  pending.shift()?.finish();
  transcribe();
}

async function dictate() {
  const dictation = listen(await openMicrophone());
  pending.unshift(dictation);
  show(stop);
  stop.focus();
  dictation.sound.then(() => {
    if (dictation === pending[0]) transcribe();
  });
}

start.addEventListener("click", () => whileBusy(start, dictate).catch(announceError));
stop.addEventListener("click", () => pending[0].finish());
find("[name=retry]", failed).addEventListener("click", transcribe);
find("[name=discard]", failed).addEventListener("click", discard);
document.addEventListener("keydown", (event) => {
  const forAnother = event.defaultPrevented || event.isComposing || document.querySelector("dialog[open], :popover-open");
  if (event.key === "Escape" && !stop.hidden && !forAnother) discard();
});

addEventListener("beforeunload", (event) => pending.length && event.preventDefault());

// Send ends a dictation, and the prompt waits for its words.
box.form?.addEventListener("taking", (event) => {
  const [taken, at] = [pending.splice(0), box.selectionEnd];
  if (!taken.length) return;
  taken[0].finish();
  show(start);
  /** @type {import("/static/workbench/task/outbox.js").Addition} */
  const addition = {
    async complete(text) {
      const words = (await Promise.all(taken.map((each) => each.words()))).join(" ").trim();
      return text.slice(0, at) + spaced(text, at, words) + text.slice(at);
    },
    giveBack() {
      pending.push(...taken);
      if (stop.hidden) transcribe();
    },
  };
  /** @type {CustomEvent} */ (event).detail.addition = addition;
});
