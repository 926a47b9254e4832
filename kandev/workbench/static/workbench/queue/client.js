/**
 * One session's queue: the socket on one side, the state module on the other.
 *
 * Every action goes through here, and two rules hold for all. Requests leave in the order of the person's actions, and
 * the server runs them in that order. Each names what the page showed, and is refused if that matters and has changed.
 *
 * @typedef {{id: string, revision: number}} Row
 * @typedef {{starting?: Row[], entries: Row[], client_queue_ids?: string[], turn_generation?: number,
 *   hold_generation?: number, queue_status_generation?: number}} Shown
 */

import { offline, Refusal } from "../http.js";
import { gettext } from "../i18n.js";
import { inOrder } from "../submit.js";
import { ask, isOpen, listen } from "../socket.js";
import { QueueState } from "./state.js";

const OWN_PROMPTS = 100;

/** Fires "change" whenever there is something new to draw, and "subscribed" after each connection. */
export class QueueClient extends EventTarget {
  #state = new QueueState(() => this.dispatchEvent(new Event("change")));
  #departures = inOrder();
  #operations = inOrder();
  #stopping = false;
  /** @type {string[]} */
  #ownPrompts = [];

  /**
   * @param {{id: string, workspace_id: string}} task
   * @param {import("./state.js").TaskSession} session
   */
  constructor(task, session) {
    super();
    const state = this.#state;
    state.setTask(task);
    state.setSession(session);
    // Never updated: this page must not act on a later session with the same id.
    this.identity = /** @type {import("./state.js").Identity} */ (state.identity(session.id));

    listen("message.queue.status_changed", (status) => state.apply(status));
    listen("session.removed", ({ session_id }) => state.removeSession(session_id));
    listen("task.deleted", ({ task_id }) => state.removeTask(task_id));
    listen("workspace.deleted", ({ workspace_id }) => state.removeWorkspace(workspace_id));
    listen("close", () => this.dispatchEvent(new Event("change")));
    listen("open", () => this.#subscribe());
    document.addEventListener("visibilitychange", () => document.hidden || this.refetch());
  }

  get status() {
    return this.#state.status(this.identity.session_id);
  }

  get gone() {
    return !this.#state.identity(this.identity.session_id);
  }

  get busy() {
    return this.#state.isBusy(this.identity.session_id);
  }

  get connected() {
    return isOpen();
  }

  /** Check whether Stop holds the queue, or is about to. */
  get stopped() {
    return this.#stopping || this.status?.paused_reason === "stopped";
  }

  /** @param {string} id */
  listed(id) {
    return this.status?.entries.find((entry) => entry.id === id);
  }

  /**
   * Fetch a waiting entry in full, since a large status shortens it.
   * @param {string} id
   * @returns {Promise<import("./state.js").Entry | undefined>}
   */
  async entry(id) {
    return this.listed(id)?.truncated ? this.ask("message.queue.get", { entry_id: id }) : this.listed(id);
  }

  /** @returns {Shown} Read it when the person acts, and not after any wait. */
  get shown() {
    const { starting = [], entries = [], turn_generation, hold_generation, queue_status_generation } = this.status ?? {};
    /** @param {Row[]} listed */
    const rows = (listed) => listed.map(({ id, revision }) => ({ id, revision }));
    return { starting: rows(starting), entries: rows(entries), turn_generation, hold_generation, queue_status_generation };
  }

  /** @returns {Shown} With the prompts that this page has sent, which the rows may not show yet. */
  get shownAndSent() {
    return { ...this.shown, client_queue_ids: this.#ownPrompts };
  }

  /** @param {string} clientQueueId */
  noteOwnPrompt(clientQueueId) {
    this.#ownPrompts = [...this.#ownPrompts, clientQueueId].slice(-OWN_PROMPTS);
  }

  /** End the turn that the page shows, and no later one. Resolves to the server's answer. */
  async stop() {
    this.#stopping = true;
    try {
      const turn_generation = this.status?.turn_generation;
      return await this.#operate(this.inOrder(() => this.ask("agent.cancel", { turn_generation })));
    } finally {
      this.#stopping = false;
    }
  }

  /**
   * Call `send` once every earlier request has left. Later ones wait for this one to leave, and not for its answer.
   * @template T
   * @param {() => Promise<T> | undefined} send
   * @param {{after?: Promise<unknown>, awaitsConnection?: boolean}} [options] What else to wait for.
   */
  async inOrder(send, { after, awaitsConnection = false } = {}) {
    if (!awaitsConnection && !isOpen()) throw offline();
    const { answer } = await this.#departures(async () => {
      await after;
      if (awaitsConnection && !isOpen()) await new Promise((resolve) => listen("open", resolve, { once: true }));
      return { answer: send() };
    });
    return answer;
  }

  /**
   * Send a request with this session's triplet at once. One that writes goes through `inOrder`.
   * @param {string} action
   * @param {object} [payload]
   */
  async ask(action, payload) {
    try {
      return await ask(action, { ...payload, ...this.identity });
    } catch (error) {
      const missing = /** @type {{code: string}} */ (error).code === "NOT_FOUND";
      if (missing && (action === "message.queue.get" || action === "session.subscribe")) {
        this.#state.removeSession(this.identity.session_id);
      }
      // Programs match on the server's own text for this, so it is never translated.
      throw missing ? new Refusal("NOT_FOUND", gettext("This session no longer exists.")) : error;
    }
  }

  /**
   * Run `message.queue.NAME` on what the page shows, and refetch, as one operation.
   * @param {string} name
   * @param {object} [payload] Its own `shown` takes the place of the page's.
   * @param {{expected?: import("./state.js").Entry[], awaitsConnection?: boolean}} [options] `expected` is shown meanwhile.
   */
  mutate(name, payload, { expected, awaitsConnection } = {}) {
    const request = { shown: this.shown, ...payload };
    if (expected && isOpen()) this.#state.setEntries(this.identity.session_id, expected);
    return this.#operate(this.inOrder(() => this.ask(`message.queue.${name}`, request), { awaitsConnection }));
  }

  refetch() {
    return this.#operate();
  }

  /** @param {Promise<any>} [answer] */
  #operate(answer) {
    // A rejection is reported later, in order. Until then it must not count as unhandled.
    answer?.catch(() => {});
    return this.#operations(() => this.#state.operate(this.identity, () => this.ask("message.queue.get"), answer && (() => answer)));
  }

  async #subscribe() {
    this.#state.socketOpened();
    // If this fails, either the session is gone or the socket is, and then the next "open" tries again.
    await this.ask("session.subscribe").catch(() => {});
    await this.refetch();
    if (!this.gone) this.dispatchEvent(new Event("subscribed"));
  }
}
