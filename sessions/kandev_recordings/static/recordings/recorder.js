/** Records from the microphone into an open recording, and saves every few seconds. */

import { find } from "/static/workbench/dom.js";
import { request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";
import { clock } from "./clock.js";
import { chosenLanguage } from "./languages.js";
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
  const urlAt = (/** @type {number} */ offset) => `${audioUrl}?offset=${offset}&language=${chosenLanguage()}`;
  const onWait = () => (saved.textContent = gettext("Waiting for the server. Keep this page open."));
  let saving = Promise.resolve(0);
  return new Promise((resolve, reject) => {
    recorder.addEventListener("dataavailable", ({ data }) => {
      recorded = new Blob([recorded, data], { type: data.type });
      saving = saving.then((received) => sendRest(urlAt, recorded, received, { onWait }));
      saving.then(() => (saved.textContent = gettext("Saved")), reject);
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
  await patiently(() => request("POST", `/api/sessions/${id}/close`));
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
    find("p", problem).textContent = /** @type {Error} */ (error).message;
    Object.assign(find("a", problem), { href: URL.createObjectURL(recorded), hidden: !recorded.size });
    problem.hidden = false;
  }
});
addEventListener("beforeunload", (event) => running.hidden || event.preventDefault());
