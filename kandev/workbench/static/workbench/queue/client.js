/** One session's queue: the socket on one side, the state module on the other. */

import { Refusal } from "../http.js";
import { gettext } from "../i18n.js";
import { inOrder } from "../sending.js";
import { ask, isOpen, listen } from "../socket.js";
import { QueueState } from "./state.js";

/** Fires "change" whenever there is something new to draw, and "subscribed" after each connection. */
export class QueueClient extends EventTarget {
  #state = new QueueState(() => this.dispatchEvent(new Event("change")));
  #inOrder = inOrder();
  #stopping = false;

  /**
   * @param {{id: string, workspace_id: string}} task
   * @param {import("./state.js").TaskSession} session
   */
  constructor(task, session) {
    super();
    const state = this.#state;
    state.setTask(task);
    state.setSession(session);
    // Kept for good: this page never speaks to a later session of the same id.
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

  /** Whether Stop holds the queue, or is about to. */
  get stopped() {
    return this.#stopping || this.status?.paused_reason === "stopped";
  }

  /** @param {string} id */
  listed(id) {
    return this.status?.entries.find((entry) => entry.id === id);
  }

  /**
   * A waiting entry in full, which a large status does not carry.
   * @param {string} id
   * @returns {Promise<import("./state.js").Entry | undefined>}
   */
  async entry(id) {
    return this.listed(id)?.truncated ? this.ask("message.queue.get", { entry_id: id }) : this.listed(id);
  }

  /** End the turn that the page shows, and no later one. Resolves to the server's answer. */
  async stop() {
    this.#stopping = true;
    try {
      const answer = await this.ask("agent.cancel", { turn_generation: this.status?.turn_generation });
      await this.refetch();
      return answer;
    } finally {
      this.#stopping = false;
    }
  }

  /**
   * A request with this session's triplet, and no token: it may run beside an operation.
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
   * Run `message.queue.NAME` and its refetch as one operation, after those asked for before it.
   * @param {string} name
   * @param {object} [payload]
   * @param {import("./state.js").Entry[]} [expected] The entries to show meanwhile.
   */
  mutate(name, payload, expected) {
    return this.#operate(() => {
      if (expected && isOpen()) this.#state.setEntries(this.identity.session_id, expected);
      return this.ask(`message.queue.${name}`, payload);
    });
  }

  refetch() {
    return this.#operate();
  }

  /** @param {() => Promise<any>} [mutation] */
  #operate(mutation) {
    return this.#inOrder(() => this.#state.operate(this.identity, () => this.ask("message.queue.get"), mutation));
  }

  async #subscribe() {
    this.#state.socketOpened();
    // If this fails, either the session is gone or the socket is, and then the next "open" tries again.
    await this.ask("session.subscribe").catch(() => {});
    await this.refetch();
    if (!this.gone) this.dispatchEvent(new Event("subscribed"));
  }
}
