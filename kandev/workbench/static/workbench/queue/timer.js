/** A queue that is held until a time: the countdown, and setting or cancelling that time. */

import { announceError } from "../announce.js";
import { find, findAll, on } from "../dom.js";
import { format, gettext } from "../i18n.js";
import { whileBusy } from "../submit.js";

const language = document.documentElement.lang;

/**
 * Format a time, with its day unless that is obvious.
 * @param {string} moment
 */
function clockTime(moment) {
  const isSoon = Date.parse(moment) - Date.now() < 20 * 3600_000;
  return new Date(moment).toLocaleString(language, { timeStyle: "short", dateStyle: isSoon ? undefined : "medium" });
}

/** @param {string} moment */
function timeLeft(moment) {
  const seconds = Math.max(0, Math.ceil((Date.parse(moment) - Date.now()) / 1000));
  const [minutes, rest] = [Math.floor(seconds / 60) % 60, seconds % 60].map((part) => String(part).padStart(2, "0"));
  return `${Math.floor(seconds / 3600)}:${minutes}:${rest}`;
}

/** Return the next 02:00, as a datetime-local field holds it. */
function tonight() {
  const night = new Date();
  night.setHours(night.getHours() < 2 ? 2 : 26, 0, 0, 0);
  return new Date(night.getTime() - night.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/**
 * @param {import("./client.js").QueueClient} queue
 * @param {Record<string, string>} reasons
 */
export function queueTimer(queue, reasons) {
  const notice = find("#timer");
  const atReset = find("#continue-at-reset");
  const dialog = find("#start-later", document, HTMLDialogElement);
  const form = find("form", dialog, HTMLFormElement);
  const field = find("input", form, HTMLInputElement);

  /** @param {string | null} at */
  const resumeAt = (at) => queue.mutate("resume_at", { at });

  function draw() {
    const { resume_at: at, resume_reason: reason, limit_resets_at: reset } = queue.status ?? {};
    notice.hidden = !at;
    atReset.hidden = !reset || Date.parse(reset) < Date.now();
    if (reset) atReset.textContent = format(gettext("Continue at %(time)s"), { time: clockTime(reset) });
    if (!at) return;
    const isBudget = reason === "over_budget";
    find(".reason", notice).textContent = `${reasons[reason ?? ""]} ${isBudget ? queue.status?.paused_detail : ""}`.trim();
    // Trying again gets past no budget.
    find("[data-does=resume]", notice).hidden = isBudget;
    for (const link of findAll("[data-raises]", notice)) link.hidden = !isBudget;
    const words = { time: clockTime(at), left: timeLeft(at) };
    find("[role=timer]", notice).textContent = format(gettext("Goes on at %(time)s, in %(left)s"), words);
  }

  atReset.addEventListener("click", () => resumeAt(queue.status?.limit_resets_at ?? null).catch(announceError));
  find("[data-cancels]", notice).addEventListener("click", () => resumeAt(null).catch(announceError));
  on(document, "click", "[data-opens=start-later]", () => (field.value = tonight()));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(form, () => resumeAt(new Date(field.value).toISOString()).then(() => dialog.close())).catch(announceError);
  });
  queue.addEventListener("change", draw);
  setInterval(() => notice.hidden || draw(), 1000);
  draw();
}
