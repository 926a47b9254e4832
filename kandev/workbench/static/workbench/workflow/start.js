/** The form that puts an agent to work. It is sent from here, so that a refusal leaves it as it is, files and all. */

import { AttemptRows } from "../attempts/choices.js";
import { element, find, findAll, on } from "../dom.js";
import { discardDraft, markBusy } from "../forms.js";
import { request } from "../http.js";
import { untilDone, whileBusy } from "../submit.js";
import { arrived, Tray } from "../task/attachments.js";
import { agentsIn, Choices, offerOf } from "../task/choices.js";
import "./issues.js";

/** @type {(form: HTMLFormElement, workspaceId: string, attempts: AttemptRows) => void} */
function offerChoices(form, workspaceId, attempts) {
  /** @param {string} name */
  const select = (name) => find(`[name=${name}]`, form, HTMLSelectElement);
  const [agent, step] = [select("agent"), form.querySelector("[name=step]") && select("step")];
  const choices = new Choices({ model: select("model"), effort: select("effort"), plan: find("[name=plan_mode]", form, HTMLInputElement) });
  /** @type {import("../task/choices.js").Agent[]} */
  let agents = [];
  let [own, isChosen] = [agent.value, false];

  function draw() {
    const steps = step?.selectedOptions[0]?.dataset.agent;
    // A step's agent is only a default, but its script takes no other.
    agent.disabled = Boolean(step?.selectedOptions[0]?.hasAttribute("data-runs-script")) && !attempts.count;
    // Shell would run the step's words as a script.
    const barred = steps && !agent.disabled ? agents.find(({ is_shell }) => is_shell)?.id : undefined;
    for (const option of agent.options) option.disabled = option.value === barred;
    agent.value = steps && (agent.disabled || !isChosen || own === barred) ? steps : own;
    const known = agents.find(({ id }) => id === agent.value);
    choices.offer(offerOf(known));
    find("[data-note=step]", form).hidden = !steps;
    find("[data-note=unknown]", form).hidden = !known || known.is_shell || Boolean(known.options);
  }

  async function load() {
    agents = await agentsIn(workspaceId);
    attempts.offer(agents);
    draw();
  }

  const dialog = form.closest("dialog");
  if (dialog) on(document, "click", `[data-opens=${dialog.id}]`, load);
  else load();
  agent.addEventListener("input", () => ([own, isChosen] = [agent.value, true]));
  for (const control of [agent, step, attempts]) control?.addEventListener("change", draw);
  form.addEventListener("reset", () =>
    setTimeout(() => {
      [own, isChosen] = [agent.value, false];
      choices.want({ model: "", effort: "", plan: false });
      draw();
    }),
  );
  draw();
}

/** @type {(form: HTMLFormElement, url: string) => void} */
function offerBranches(form, url) {
  const box = form.querySelector("[name=base_branch]");
  if (!box) return;
  const list = element("datalist", { id: `${box.id}-list` });
  box.setAttribute("list", list.id);
  box.after(list);
  const load = untilDone(async () => {
    /** @type {{branches: string[]}} */
    const { branches } = await request("GET", url);
    list.append(...branches.map((name) => new Option("", name)));
  });
  box.addEventListener("focus", () => load().catch(() => {}));
}

/**
 * A dialog that was closed while it waited has been reset.
 * @type {(form: HTMLFormElement, sent: FormData, attempts: AttemptRows) => void}
 */
function reopen(form, sent, attempts) {
  const dialog = form.closest("dialog");
  if (!dialog || dialog.open) return;
  dialog.showModal();
  for (const field of findAll(".field [name]", form)) {
    const value = sent.get(field.getAttribute("name") ?? "");
    if (value === null) continue;
    Object.assign(field, field.matches("[type=checkbox]") ? { checked: true } : { value });
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type));
  }
  attempts.restore(sent);
}

/** @type {(form: HTMLFormElement, errors: Record<string, string>) => void} */
function showErrors(form, errors) {
  const lines = Object.entries(errors).map(([name, text]) => {
    const label = form.querySelector(`.field:has([name=${name}]) > label`)?.textContent;
    return label ? `${label}: ${text}` : text;
  });
  const problem = find(".errorlist[role=alert]", form);
  [problem.textContent, problem.hidden] = [lines.join(" "), !lines.length];
  for (const old of findAll("ul.errorlist", form)) old.remove();
  for (const field of findAll(".field [name]", form)) field.ariaInvalid = (field.getAttribute("name") ?? "") in errors ? "true" : null;
  findAll("[aria-invalid]", form)[0]?.focus();
  problem.scrollIntoView({ block: "nearest" });
}

for (const fields of findAll("[data-starts]")) {
  const form = /** @type {HTMLFormElement} */ (fields.closest("form"));
  const workspaceId = fields.dataset.starts ?? "";
  const tray = new Tray(form, form, { workspaceId, maxFileBytes: Number(fields.dataset.maxFileBytes) });
  const attempts = new AttemptRows(form);
  offerChoices(form, workspaceId, attempts);
  offerBranches(form, fields.dataset.branches ?? "");
  let cancels = 0;
  on(form, "click", "[data-closes]", () => ([tray.files, cancels] = [[], cancels + 1]));

  /** @param {FormData} body */
  async function send(body) {
    const before = cancels;
    for (const { attachment_id = "" } of await arrived(tray.files)) body.append("attachments", attachment_id);
    if (cancels > before) return undefined;
    // The form's token makes a repeat harmless, so one that got no answer can be sent again.
    return request("POST", form.action, body);
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const body = new FormData(form);
    body.set("when", event.submitter?.getAttribute("value") ?? "now");
    const answer = await whileBusy(form, () => send(body).catch((error) => ({ errors: { __all__: error.message } })));
    if (answer?.location) {
      discardDraft(form);
      markBusy(form);
      location.assign(answer.location);
    } else if (answer) {
      reopen(form, body, attempts);
      showErrors(form, answer.errors);
      form.dispatchEvent(new Event("refused"));
    }
  });
}
