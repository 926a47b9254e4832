/** The agent, model and effort of a further attempt: in Try with…, and in the rows that New task adds. */

import { element, find, findAll, on } from "../dom.js";
import { agentsIn, Choices, offerOf } from "../task/choices.js";

/** @typedef {import("../task/choices.js").Agent} Agent */

/**
 * Make a row's lists follow its agent. `draw` tells it what the agents offer.
 * @param {HTMLElement} row
 */
function followAgent(row) {
  const [agent, model, effort] = /** @type {HTMLSelectElement[]} */ (findAll("select", row));
  const choices = new Choices({ model, effort });
  /** @type {Agent[]} */
  let agents = [];
  /** @param {Agent[]} known */
  function draw(known = agents) {
    agents = known;
    choices.offer(offerOf(agents.find(({ id }) => id === agent.value)));
  }
  agent.addEventListener("change", () => draw());
  draw();
  return { draw, choices };
}

const MOST_ROWS = 4;

/** The attempts after the first. It fires `change` when a row comes or goes. */
export class AttemptRows extends EventTarget {
  /** @type {Map<Element, ReturnType<typeof followAgent>>} */
  #rows = new Map();
  /** @type {Agent[]} */
  #agents = [];
  #made = 0;
  #form;

  /** @param {HTMLFormElement} form */
  constructor(form) {
    super();
    this.#form = form;
    on(form, "click", "[data-adds-attempt]", () => find("select", this.#add()).focus());
    on(form, "click", "[data-removes-attempt]", (button) => {
      this.#remove(/** @type {Element} */ (button.parentElement));
      find("[data-adds-attempt]", form).focus();
    });
    form.addEventListener("reset", () => [...this.#rows.keys()].forEach((row) => this.#remove(row)));
  }

  get count() {
    return this.#rows.size;
  }

  /** @param {Agent[]} agents */
  offer(agents) {
    this.#agents = agents;
    for (const { draw } of this.#rows.values()) draw(agents);
  }

  /** @param {FormData} sent */
  restore(sent) {
    const [agents, models, efforts] = ["agent", "model", "effort"].map((name) => sent.getAll(`more_${name}`).map(String));
    agents.forEach((agent, place) => this.#rows.get(this.#add(agent))?.choices.want({ model: models[place], effort: efforts[place] }));
  }

  /** @param {string} [agentId] By default, one that no row has yet. */
  #add(agentId) {
    const html = find("[data-attempt-row]", this.#form).innerHTML.replaceAll("more-ROW-", `more-${++this.#made}-`);
    const row = find("*", element("template", { innerHTML: html }).content);
    for (const select of findAll("select", row)) select.setAttribute("name", `more_${select.getAttribute("name")}`);
    const agent = find("select", row, HTMLSelectElement);
    const taken = findAll("[name=agent], [name=more_agent]", this.#form).map((each) => /** @type {HTMLSelectElement} */ (each).value);
    agent.value = agentId ?? [...agent.options].find(({ value }) => !taken.includes(value))?.value ?? agent.value;
    find("[data-attempt-adder]", this.#form).before(row);
    this.#rows.set(row, followAgent(row));
    this.offer(this.#agents);
    this.#changed();
    return row;
  }

  /** @param {Element} row */
  #remove(row) {
    row.remove();
    this.#rows.delete(row);
    this.#changed();
  }

  #changed() {
    find("[data-attempt-adder]", this.#form).hidden = this.count >= MOST_ROWS;
    this.dispatchEvent(new Event("change"));
  }
}

for (const part of findAll("[data-tries]")) {
  const { draw, choices } = followAgent(find("[data-attempt-choice]", part));
  on(document, "click", "[data-opens=try-with]", async () => {
    choices.want({ model: "", effort: "" });
    draw(await agentsIn(part.dataset.tries ?? ""));
  });
}
