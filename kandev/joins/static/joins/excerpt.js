/** Select passages of a transcript, and queue them with an instruction on a task. */

import { timeZone } from "/static/recordings/zone.js";
import { announce, announceError } from "/static/workbench/announce.js";
import { element, find, findAll, on } from "/static/workbench/dom.js";
import { newId, request } from "/static/workbench/http.js";
import { format, gettext, ngettext } from "/static/workbench/i18n.js";
import { whileBusy } from "/static/workbench/submit.js";
import { agentsIn, Choices, offerOf } from "/static/workbench/task/choices.js";

const bar = find("#picked");
const dialog = find("#excerpt", document, HTMLDialogElement);
const form = find("form", dialog, HTMLFormElement);
const problem = find(".errorlist", form);
const boxes = () => /** @type {HTMLInputElement[]} */ (findAll(".pick input"));
const target = () => find("#excerpt-target", form, HTMLSelectElement).selectedOptions[0].dataset;
/** @type {string[]} */
let picked = [];
let lastPicked = -1;
let requestId = "";
/** @type {Choices} */
let choices;

function count() {
  picked = boxes().flatMap((box) => (box.checked ? [box.value] : []));
  bar.hidden = !picked.length;
  const text = ngettext("%(count)s passage selected", "%(count)s passages selected", picked.length);
  find("[role=status]", bar).textContent = format(text, { count: picked.length });
}

function addBoxes() {
  const kept = new Set(picked);
  for (const passage of findAll(".passage:not(:has(.pick))")) {
    const value = passage.dataset.key ?? "";
    const ariaLabel = format(gettext("Select the passage at %(time)s"), { time: find(".moment", passage).textContent ?? "" });
    const box = Object.assign(document.createElement("input"), { type: "checkbox", value, ariaLabel, checked: kept.has(value) });
    passage.append(element("label", { className: "pick" }, box));
  }
  count();
}

function clear() {
  for (const box of boxes()) box.checked = false;
  count();
}

function showTarget() {
  const { workspace, agent, takesBase } = target();
  for (const notice of findAll("[data-audience]", form)) notice.hidden = notice.dataset.audience !== workspace;
  const select = find("#excerpt-agent", form, HTMLSelectElement);
  find("#excerpt-agent-field", form).hidden = select.disabled = agent === undefined;
  if ([...select.options].some((option) => option.value === agent)) select.value = agent ?? "";
  find("#excerpt-choices", form).hidden = agent === undefined;
  find("#excerpt-base-field", form).hidden = find("#excerpt-base", form, HTMLInputElement).disabled = takesBase === undefined;
  showOffer();
}

async function showOffer() {
  const { workspace = "" } = target();
  const agents = await agentsIn(workspace);
  const { value } = find("#excerpt-agent", form, HTMLSelectElement);
  if (workspace === target().workspace) choices.offer(offerOf(agents.find(({ id }) => id === value)));
}

on(document, "click", ".pick input", (box, event) => {
  const all = boxes();
  const at = all.indexOf(/** @type {HTMLInputElement} */ (box));
  if (event.shiftKey && lastPicked >= 0) {
    for (const between of all.slice(Math.min(at, lastPicked), Math.max(at, lastPicked) + 1)) between.checked = all[at].checked;
  }
  lastPicked = at;
  count();
});
on(bar, "click", "#clear-picked", clear);
on(bar, "click", "#queue-picked", async () => {
  try {
    find("#excerpt-fields").innerHTML = await request("GET", form.dataset.targets ?? "");
  } catch (error) {
    return announceError(error);
  }
  choices = new Choices({
    model: find("#excerpt-model", form, HTMLSelectElement),
    effort: find("#excerpt-effort", form, HTMLSelectElement),
    plan: find("#excerpt-plan", form, HTMLInputElement),
  });
  showTarget();
  problem.hidden = true;
  // Sent again after a lost answer, it is queued once.
  requestId = newId();
  dialog.showModal();
});
on(form, "change", "#excerpt-target", showTarget);
on(form, "change", "#excerpt-agent", showOffer);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  whileBusy(form, send);
});

async function send() {
  const { workspace, task, agent } = target();
  const { model, effort, plan } = choices.chosen;
  const first = agent === undefined ? {} : { model, effort, plan_mode: plan };
  const body = { ...Object.fromEntries(new FormData(form)), ...first, workspace, task, passages: picked, request_id: requestId, time_zone: timeZone };
  try {
    const { url } = await request("POST", form.action, body);
    dialog.close();
    clear();
    announce(gettext("Added to the queue"), { action: { label: gettext("Open the task"), run: () => location.assign(url) } });
  } catch (error) {
    problem.textContent = /** @type {Error} */ (error).message.replace(/^[a-z_]+: /, "");
    problem.hidden = false;
  }
}

document.addEventListener("region-replaced", addBoxes);
addBoxes();
