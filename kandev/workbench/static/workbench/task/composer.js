/**
 * The prompt box. Send empties it into the outbox at once, so a prompt is what the box held at the keypress.
 *
 * Just before that, the form fires "taking". A listener with words still to come sets `detail.addition`.
 * Another part of the page adds a paragraph to the draft by firing "quote" on the document, with `detail.text`.
 */

import { find } from "../dom.js";
import { request } from "../http.js";
import { prependText } from "../submit.js";
import { Tray } from "./attachments.js";
import { asStarted, Choices } from "./choices.js";
import { completions } from "./completions.js";
import { keepDraft } from "./drafts.js";
import { replaceText, submitsOnEnter } from "./keys.js";
import { outbox } from "./outbox.js";
import { lastApproval } from "./plans.js";
import { Recall } from "./recall.js";
import { savingPrompts, suggestions } from "./suggestions.js";

/** @typedef {import("./drafts.js").Draft} Draft */

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {{username: string, destination: import("./attachments.js").Destination, chosen: import("./choices.js").Chosen,
 *   started: {model: string, effort: string}, offer?: import("./choices.js").Offer, sent: () => void}} page
 */
export function composer(queue, { username, destination, chosen, started, offer, sent }) {
  const form = find("#composer", document, HTMLFormElement);
  const box = find("textarea", form, HTMLTextAreaElement);
  const { session_id: sessionId, task_id: taskId } = queue.identity;
  const tray = new Tray(form, find("#talk"), destination, () => draft.save());
  const choices = new Choices({
    model: find("#model", form, HTMLSelectElement),
    effort: find("#effort", form, HTMLSelectElement),
    plan: find("#plan", form, HTMLInputElement),
  });
  choices.want(chosen);
  // It comes with the page, or the composer would grow later and move the queue's buttons under a finger.
  drawOffer(offer);

  // In a script, a slash or an at sign means something else.
  const offered = box.ariaAutoComplete ? suggestions(taskId, async () => (await loadOptions())?.commands ?? []) : undefined;
  if (offered) {
    completions(box, offered.search);
    savingPrompts(box);
    if (matchMedia("(pointer: fine) and (height > 540px)").matches) box.placeholder += `\n${find("#prompt-keys").textContent}`;
  }
  const recall = new Recall(box, async () => (await request("GET", form.dataset.recalls ?? "")).prompts, () => draft.save());

  /** The last approval of a plan that the Plan switch has taken into account. */
  let approval = lastApproval();

  /** @type {() => Draft} */
  const read = () => ({ text: box.value, parked: recall.parked, files: tray.files, approval, ...choices.wanted });

  /** @param {Partial<Draft>} shown */
  function show({ text = "", parked = "", files = [], approval: known = approval, ...options }) {
    approval = known;
    box.value = text;
    recall.parked = parked;
    tray.files = files;
    choices.want(options);
  }

  /** @param {Pick<Draft, "text" | "files">} taken */
  function takeBack({ text, files }) {
    prependText(box, text);
    tray.files = [...files, ...tray.files];
    draft.save();
    box.focus();
  }

  const typedEarly = box.value;
  const draft = keepDraft(`kandev.draft.${username}.${sessionId}`, { read, show });
  const send = outbox(queue, `kandev.outbox.${username}.${sessionId}`, { sent, takeBack });

  /** Load the agent's options, which are known only once it has started. */
  async function loadOptions() {
    const options = await request("GET", `/api/sessions/${sessionId}/options`).catch(() => undefined);
    drawOffer(options);
    return options;
  }

  /** @param {import("./choices.js").Offer} [known] With nothing known yet, the choices that the task began with stand. */
  function drawOffer(known) {
    if (known?.models.length || known?.plan_mode) choices.offer(asStarted(known, started));
  }

  let state = "";
  queue.addEventListener("change", () => {
    const before = state;
    state = queue.status?.state ?? "";
    if (state !== before && state && (!before || before === "starting" || state === "idle") && !queue.status?.is_shell) loadOptions();
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    /** @type {{addition?: import("./outbox.js").Addition}} */
    const detail = {};
    form.dispatchEvent(new CustomEvent("taking", { detail }));
    if (!box.value.trim() && !tray.files.length && !detail.addition) return;
    const { parked } = recall;
    const text = detail.addition ? box.value : (offered?.spellOut(box.value) ?? box.value);
    const rest = { files: tray.files, ...choices.chosen };
    if (typeof text === "string") send({ ...rest, text }, detail.addition);
    else send({ ...rest, text: box.value }, { complete: () => text, giveBack: () => {} });
    draft.sent();
    show({ text: parked });
    draft.save();
  });
  form.addEventListener("input", draft.save);
  document.addEventListener("quote", (event) => {
    const { text } = /** @type {CustomEvent<{text: string}>} */ (event).detail;
    const end = box.value.trimEnd().length;
    replaceText(box, end, box.value.length, `${end ? "\n\n" : ""}${text.trimEnd()}\n\n`);
  });
  submitsOnEnter(box);
  if (typedEarly) box.value = typedEarly;
  find("#send", form, HTMLButtonElement).disabled = false;
  if (matchMedia("(pointer: fine)").matches) box.focus();

  /** @param {boolean} plan */
  function keepPlanning(plan) {
    choices.want({ plan });
    draft.save();
  }

  /** Turn plan mode off once a plan is approved in any tab, unless that would change what is being written. */
  function followApproval() {
    if (lastApproval() <= approval) return;
    approval = lastApproval();
    if (choices.wanted.plan) keepPlanning(Boolean(box.value.trim()));
  }
  new MutationObserver(followApproval).observe(find("#messages"), { childList: true });
  followApproval();

  return { takeBack, keepPlanning };
}
