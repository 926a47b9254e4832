/** The composer's microphone. The server's Whisper turns what is said into text for the draft. */

import { clock } from "/static/recordings/clock.js";
import { openMicrophone } from "/static/recordings/microphone.js";
import { sendBytes } from "/static/recordings/pieces.js";
import { announce, announceError, speak } from "/static/workbench/announce.js";
import { find } from "/static/workbench/dom.js";
import { gettext } from "/static/workbench/i18n.js";

const [start, stop, working] = ["#dictate", "#dictating", "#dictated"].map((id) => find(id));
const box = find("#prompt", document, HTMLTextAreaElement);
let busy = false;

/** @param {HTMLElement} shown */
function show(shown) {
  for (const each of [start, stop, working]) each.hidden = each !== shown;
}

/**
 * Resolves to what was said, or to nothing if Escape dropped it.
 * @param {MediaRecorder} recorder
 * @returns {Promise<Blob | undefined>}
 */
function listen(recorder) {
  const began = performance.now();
  const tick = () => {
    const seconds = (performance.now() - began) / 1000;
    find(".numeric", stop).textContent = clock(seconds);
    if (seconds >= Number(start.dataset.seconds)) recorder.stop();
  };
  const timer = setInterval(tick, 250);
  let dropped = false;
  stop.onclick = () => recorder.stop();
  stop.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    dropped = true;
    recorder.stop();
  };
  recorder.start();
  tick();
  show(stop);
  stop.focus();
  return new Promise((resolve) => {
    recorder.ondataavailable = ({ data }) => {
      clearInterval(timer);
      resolve(dropped ? undefined : data);
    };
  });
}

/** @param {string} text */
function insert(text) {
  // After a selection, and never over it: the person may have gone on typing.
  const at = box.selectionEnd;
  const [before, after] = [box.value[at - 1], box.value[at]].map((neighbour) => (neighbour?.trim() ? " " : ""));
  box.setRangeText(before + text + after, at, at, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
  speak(text);
}

/** @param {Blob} sound */
async function transcribe(sound) {
  show(working);
  box.focus();
  try {
    const { text } = sound.size ? await sendBytes("POST", "/api/dictation", sound) : { text: "" };
    if (text) insert(text);
    else announce(gettext("No speech was heard."));
  } catch (error) {
    const action = { label: gettext("Try again"), run: () => transcribe(sound) };
    announce(/** @type {Error} */ (error).message, { error: true, action });
  }
  show(start);
}

start.addEventListener("click", async () => {
  if (busy) return;
  busy = true;
  const sound = await openMicrophone().then(listen, announceError);
  show(start);
  if (sound) await transcribe(sound);
  else start.focus();
  busy = false;
});
