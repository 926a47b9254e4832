/**
 * The controls for a prompt's model, reasoning effort and plan mode, in the composer and in the form that starts a task.
 *
 * @typedef {{id: string, name: string}} Named
 * @typedef {{models: Named[], default_model: string, efforts: Record<string, {default: string, levels: Named[]}>,
 *   plan_mode: boolean}} Offer
 * @typedef {{id: string, is_shell: boolean, options: Offer | null}} Agent
 * @typedef {{model: string, effort: string, plan: boolean}} Chosen An empty model or effort is the default one.
 */

import { request } from "../http.js";
import { format, gettext } from "../i18n.js";

/**
 * Fetch a workspace's agents. A failure gives none, since a task can be started without them.
 * @type {(workspaceId: string) => Promise<Agent[]>}
 */
export const agentsIn = (workspaceId) => request("GET", `/api/workspaces/${workspaceId}/agents`).then(({ agents }) => agents, () => []);

/**
 * Return what an agent offers. One that has not run yet is assumed to have a plan mode: nearly all do, and one that
 * lacks it holds the prompt.
 * @type {(agent?: Agent) => Offer}
 */
export const offerOf = (agent) => agent?.options ?? { models: [], default_model: "", efforts: {}, plan_mode: !agent?.is_shell };

/**
 * Return the offer with the model and effort that a task was started with, which are its defaults.
 * @type {(offer: Offer, started: {model: string, effort: string}) => Offer}
 */
export function asStarted(offer, { model, effort }) {
  const usual = offer.models.some(({ id }) => id === model) ? model : offer.default_model;
  const known = offer.efforts[usual] ?? offer.efforts[offer.default_model];
  const efforts = known && effort ? { ...offer.efforts, [usual]: { ...known, default: effort } } : { [usual]: known, ...offer.efforts };
  return { ...offer, default_model: usual, efforts };
}

export class Choices {
  /** @type {Chosen} Apart from the controls, which are empty until the agent has said what it offers. */
  #wanted = { model: "", effort: "", plan: false };
  /** @type {Offer | undefined} */
  #offer;
  #controls;

  /** @param {{model: HTMLSelectElement, effort: HTMLSelectElement, plan?: HTMLInputElement}} controls */
  constructor(controls) {
    const { model, effort, plan } = (this.#controls = controls);
    model.addEventListener("input", () => this.want({ model: model.value }));
    effort.addEventListener("input", () => this.want({ effort: effort.value }));
    plan?.addEventListener("input", () => this.want({ plan: plan.checked }));
  }

  get wanted() {
    return this.#wanted;
  }

  /** @returns {Chosen} What the controls show. Until the offer has come, what was wanted goes unchanged. */
  get chosen() {
    const { model, effort, plan } = this.#controls;
    return this.#offer ? { model: model.value, effort: effort.value, plan: Boolean(plan?.checked) } : this.#wanted;
  }

  /** @param {Partial<Chosen>} changes */
  want({ model = this.#wanted.model, effort = this.#wanted.effort, plan = this.#wanted.plan }) {
    this.#wanted = { model, effort, plan };
    this.#draw();
  }

  /** @param {Offer} offer */
  offer(offer) {
    this.#offer = offer;
    this.#draw();
  }

  #draw() {
    const { model, effort, plan } = this.#controls;
    // Plan mode is never on unseen, even before the agent has said that it has one.
    if (plan && (plan.checked = this.#wanted.plan)) partOf(plan).hidden = false;
    if (!this.#offer) return;
    const { models, default_model, efforts, plan_mode } = this.#offer;
    fill(model, models, default_model, this.#wanted.model);
    // An agent names a model's efforts only once it has used that model. Those of its default are the best guess.
    const own = efforts[model.value || default_model];
    fill(effort, (own ?? efforts[default_model])?.levels ?? [], own?.default ?? "", this.#wanted.effort);
    if (!plan) return;
    plan.checked = this.#wanted.plan && plan_mode;
    partOf(plan).hidden = !plan_mode;
  }
}

/** @param {HTMLElement} control */
const partOf = (control) => /** @type {HTMLElement} */ (control.closest(".field, .pill"));

/** @type {(select: HTMLSelectElement, offered: Named[], usual: string, wanted: string) => void} */
function fill(select, offered, usual, wanted) {
  const name = offered.find(({ id }) => id === usual)?.name;
  const first = name ? format(gettext("%(name)s (default)"), { name }) : gettext("Default");
  const options = [new Option(first, ""), ...offered.map(({ id, name }) => new Option(name, id))];
  // Replacing them would close a list that is open.
  if (options.map((option) => option.outerHTML).join("") !== select.innerHTML) select.replaceChildren(...options);
  select.selectedIndex = offered.findIndex(({ id }) => id === wanted) + 1;
  partOf(select).hidden = !offered.length;
}
