/** A session's page. While an element has `data-follows="URL"`, a change in that address's answer redraws the page. */

import { refresh } from "./regions.js";
import "./calls.js";
import "./correcting.js";
import "./finding.js";
import "./languages.js";
import "./player.js";
import { speak } from "/static/workbench/announce.js";
import { find, findAll } from "/static/workbench/dom.js";
import { Refusal, request } from "/static/workbench/http.js";
import { gettext } from "/static/workbench/i18n.js";

const POLL_MILLISECONDS = 1500;
const state = () => find("#state").dataset.state;

/** @param {unknown} error */
const leaveIfGone = (error) => error instanceof Refusal && error.code === "NOT_FOUND" && location.reload();

async function follow(seen = "") {
  // Audio that somebody has erased must not go on playing from the buffer, in a hidden tab either.
  const playing = [...document.querySelectorAll("audio")].filter((audio) => !audio.paused);
  const followed = findAll("[data-follows]").map(({ dataset }) => dataset.follows);
  const urls = [...new Set([...followed, ...playing.map(({ dataset }) => dataset.status)])].map(String);
  if (playing.length || (urls.length && !document.hidden)) {
    try {
      const [before, now] = [state(), JSON.stringify(await Promise.all(urls.map((url) => request("GET", url))))];
      if (now !== seen) await refresh();
      seen = now;
      if (before !== "ready" && state() === "ready") speak(gettext("The transcript is ready."));
    } catch (error) {
      leaveIfGone(error);
    }
  }
  setTimeout(follow, POLL_MILLISECONDS, urls.length ? seen : "");
}

/** A track can lack one, as when its transcription failed. One at a time, since the server decodes each whole. */
async function drawWaveforms() {
  for (const { dataset } of findAll("[data-lacks]")) await request("GET", dataset.lacks ?? "").then(refresh, () => {});
}

// Another tab may have erased a voice or corrected a sentence.
document.addEventListener("visibilitychange", () => document.hidden || refresh().catch(leaveIfGone));
if (document.querySelector("#state")) {
  follow();
  drawWaveforms();
}
