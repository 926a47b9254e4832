/** Records from the microphone into an open recording, and saves every few seconds. */

import { find } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";
import { choices } from "./choices.js";
import { clock } from "./clock.js";
import { openMicrophone } from "./microphone.js";
import { patiently, sendRest } from "./pieces.js";

const SAVE_EVERY_MILLISECONDS = 3000;
// A meeting has voices across the room and from the loudspeaker, which these filters would remove.
const WHOLE_ROOM = { echoCancellation: false, noiseSuppression: false };

const panel = find("#recorder");
const [start, finish] = ["#record", "#finish"].map((id) => find(id, panel, HTMLButtonElement));
const [running, saved, problem] = ["#running", "#saved", ".notice"].map((selector) => find(selector, panel));
const { speaker, username } = panel.dataset;
let recorded = new Blob();

/** @param {boolean} on */
function showRunning(on) {
  start.hidden = on;
  running.hidden = finish.hidden = !on;
  start.disabled = finish.disabled = false;
}

/** @param {string} message */
function showProblem(message) {
  const [text, link] = [find("p", problem), find("a", problem, HTMLAnchorElement)];
  const extension = recorded.type.match(/\/(\w+)/)?.[1].replace("mp4", "m4a") ?? "webm";
  URL.revokeObjectURL(link.href);
  Object.assign(link, { href: URL.createObjectURL(recorded), download: `recording.${extension}`, hidden: !recorded.size });
  // A screen reader would say it again at each attempt.
  if (text.textContent !== message) text.textContent = message;
  problem.hidden = false;
}

/** @param {MediaRecorder} recorder */
function showTimeAndLevel(recorder) {
  const [context, began] = [new AudioContext(), performance.now()];
  const analyser = context.createAnalyser();
  const samples = new Float32Array(analyser.fftSize);
  context.createMediaStreamSource(recorder.stream).connect(analyser);
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    find("#level", panel, HTMLProgressElement).value = Math.sqrt(Math.max(0, ...samples));
    find("#elapsed", panel).textContent = clock((performance.now() - began) / 1000);
  }, 100);
  recorder.addEventListener("stop", () => {
    clearInterval(timer);
    context.close();
  });
}

/**
 * Resolves when the recorder has stopped and all of it is on the server.
 * @param {MediaRecorder} recorder
 * @param {string} audioUrl
 */
function saveAsItGoes(recorder, audioUrl) {
  // With each piece, so that they hold even if this tab is closed.
  const urlAt = (/** @type {number} */ offset) => {
    const { language, voices } = choices();
    return `${audioUrl}?offset=${offset}&${new URLSearchParams({ language, voices })}`;
  };
  const onWait = (advice = "") => {
    saved.textContent = gettext("Waiting for the server. Keep this page open.");
    if (advice) showProblem(advice);
  };
  const onSaved = () => {
    saved.textContent = gettext("Saved");
    problem.hidden = true;
  };
  let saving = Promise.resolve(0);
  return new Promise((resolve, reject) => {
    recorder.addEventListener("dataavailable", ({ data }) => {
      recorded = new Blob([recorded, data], { type: data.type });
      saving = saving.then((received) => sendRest(urlAt, recorded, received, { onWait }));
      saving.then(onSaved, reject);
    });
    recorder.addEventListener("stop", () => saving.then(resolve, reject));
  });
}

/** @param {MediaRecorder} recorder */
async function record(recorder) {
  recorded = new Blob();
  const participants = [{ discord_user_id: speaker, display_name: username?.slice(0, 100), username }];
  const { id } = await request("POST", "/api/sessions", { channel_name: gettext("Microphone"), participants });
  const allSaved = saveAsItGoes(recorder, `/api/sessions/${id}/tracks/${speaker}/audio`);
  recorder.start(SAVE_EVERY_MILLISECONDS);
  showTimeAndLevel(recorder);
  showRunning(true);
  finish.focus();
  finish.onclick = () => {
    finish.disabled = true;
    recorder.stop();
  };
  // A phone that goes to sleep stops recording.
  navigator.wakeLock?.request().catch(() => {});
  await allSaved;
  await patiently(() => request("POST", `/api/sessions/${id}/close`, choices()));
  showRunning(false);
  location.assign(`/sessions/${id}`);
}

start.addEventListener("click", async () => {
  start.disabled = problem.hidden = true;
  let recorder;
  try {
    recorder = await openMicrophone(WHOLE_ROOM);
    await record(recorder);
  } catch (error) {
    recorder?.stream.getTracks().forEach((track) => track.stop());
    showRunning(false);
    showProblem(/** @type {Error} */ (error).message);
  }
});
addEventListener("beforeunload", (event) => running.hidden || event.preventDefault());
