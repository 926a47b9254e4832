/**
 * What this tab knows of each session's queue. It has no DOM and no socket. Names are those on the wire.
 *
 * @typedef {{id: string, task_id: string, queue_incarnation_id: string}} TaskSession
 * @typedef {{task_id: string, session_id: string, session_incarnation_id: string}} Identity
 * @typedef {{sessionIncarnationId: string, operationGeneration: number}} Token
 * @typedef {{attachment_id: string, name: string}} Attachment
 * @typedef {{id: string, revision: number, position: number, content: string, truncated?: boolean, queued_by: string, model: string | null,
 *   plan_mode: boolean, attachments: Attachment[], metadata: Record<string, unknown>}} Entry
 * @typedef {{auto_merge?: boolean, auto_merge_source?: "global" | "session", auto_merge_revision?: number}} Policy
 * @typedef {Identity & Policy & {
 *   queue_status_epoch?: string, queue_status_generation?: number, auto_merge_available?: boolean,
 *   entries: Entry[], starting: Entry[], count: number, max: number, auto_run: boolean, merge_enabled: boolean,
 *   paused_reason: string | null, paused_detail: string, state: string, is_current: boolean, is_archived: boolean,
 *   is_shell: boolean, turn_generation: number, hold_generation: number,
 *   hold: {reason: string} | null, resume_at: string | null, resume_reason: string | null,
 *   limit_resets_at: string | null, unfinished_message_id: number | null}} Status
 */

export class QueueState {
  /** @type {Map<string, string>} Each task's workspace. */
  #tasks = new Map();
  /** @type {Map<string, TaskSession>} */
  #sessions = new Map();
  /** @type {Map<string, {status: Status, retired: Set<string>}>} */
  #queues = new Map();
  /** @type {Map<string, Token>} */
  #operations = new Map();
  #lastOperation = 0;
  #changed;

  /** @param {(sessionId: string) => void} [changed] */
  constructor(changed = () => {}) {
    this.#changed = changed;
  }

  // Sessions

  /** @param {{id: string, workspace_id: string}} task */
  setTask(task) {
    this.#tasks.set(task.id, task.workspace_id);
  }

  /** @param {TaskSession} session */
  setSession(session) {
    this.#sessions.set(session.id, session);
    this.#changed(session.id);
  }

  /** @param {string} sessionId */
  removeSession(sessionId) {
    this.#sessions.delete(sessionId);
    this.#queues.delete(sessionId);
    this.#operations.delete(sessionId);
    this.#changed(sessionId);
  }

  /** @param {string} taskId */
  removeTask(taskId) {
    for (const session of this.#sessions.values()) if (session.task_id === taskId) this.removeSession(session.id);
    this.#tasks.delete(taskId);
  }

  /** @param {string} workspaceId */
  removeWorkspace(workspaceId) {
    for (const [taskId, owner] of this.#tasks) if (owner === workspaceId) this.removeTask(taskId);
  }

  /**
   * @param {string} sessionId
   * @returns {Identity | undefined}
   */
  identity(sessionId) {
    const session = this.#sessions.get(sessionId);
    return session && { task_id: session.task_id, session_id: session.id, session_incarnation_id: session.queue_incarnation_id };
  }

  /** @type {(sessionId: string, incarnation: string | undefined) => boolean} */
  #isCurrent(sessionId, incarnation) {
    return incarnation !== undefined && this.#sessions.get(sessionId)?.queue_incarnation_id === incarnation;
  }

  // Statuses

  /** @param {string} sessionId */
  status(sessionId) {
    const status = this.#queues.get(sessionId)?.status;
    return this.#isCurrent(sessionId, status?.session_incarnation_id) ? status : undefined;
  }

  /**
   * Take in a status, pushed or fetched, in whatever order it arrives.
   * @param {Status} payload
   */
  apply(payload) {
    const sessionId = payload.session_id;
    // Rule 1: another incarnation's status is refused whole.
    if (!this.#isCurrent(sessionId, payload.session_incarnation_id)) return;
    // Rule 2: state from an earlier incarnation is ignored.
    const known = this.status(sessionId);
    const retired = (known && this.#queues.get(sessionId)?.retired) ?? new Set();

    // Rule 3: a new epoch retires the last one, and within an epoch the highest generation stands.
    const epoch = payload.queue_status_epoch;
    if (epoch && retired.has(epoch)) return;
    const sameEpoch = epoch !== undefined && epoch === known?.queue_status_epoch;
    if (epoch && !sameEpoch && known?.queue_status_epoch) retired.add(known.queue_status_epoch);
    const lead = sameEpoch ? Number(payload.queue_status_generation) - Number(known?.queue_status_generation) : 1;

    // Rules 4 and 5: the policy has its own order, and outlives a status that could not read it.
    const { auto_merge, auto_merge_source, auto_merge_revision } = (supersedes(payload, known) ? payload : known) ?? {};
    const policy = { auto_merge, auto_merge_source, auto_merge_revision };
    const status = { ...known, ...(lead >= 0 && payload), ...policy, auto_merge_available: availability(payload, known, lead) };
    this.#queues.set(sessionId, { status: /** @type {Status} */ (status), retired });
    this.#changed(sessionId);
  }

  /** Forget retired epochs: a new socket may reach an earlier process, whose statuses would be ignored for good. */
  socketOpened() {
    for (const { retired } of this.#queues.values()) retired.clear();
  }

  /**
   * Show entries ahead of the server's answer. Ordering and policy stay as they are.
   * @param {string} sessionId
   * @param {Entry[]} entries
   */
  setEntries(sessionId, entries) {
    const queue = this.#queues.get(sessionId);
    if (!queue) return;
    const count = queue.status.count + entries.length - queue.status.entries.length;
    queue.status = { ...queue.status, count, entries: entries.map((entry, index) => ({ ...entry, position: index + 1 })) };
    this.#changed(sessionId);
  }

  // Operations

  /**
   * Check whether an operation is under way. One disables Auto-run, Auto-merge, Send now and reordering.
   * @param {string} sessionId
   */
  isBusy(sessionId) {
    return this.#isCurrent(sessionId, this.#operations.get(sessionId)?.sessionIncarnationId);
  }

  /**
   * Return a fresh token, or nothing if the incarnation is stale or another operation is under way.
   * @param {string} sessionId
   * @param {string} incarnation
   */
  beginOperation(sessionId, incarnation) {
    if (!this.#isCurrent(sessionId, incarnation) || this.isBusy(sessionId)) return undefined;
    const token = { sessionIncarnationId: incarnation, operationGeneration: ++this.#lastOperation };
    this.#operations.set(sessionId, token);
    this.#changed(sessionId);
    return token;
  }

  /** @type {(sessionId: string, token: Token) => boolean} */
  #holds(sessionId, token) {
    const active = this.#operations.get(sessionId);
    return this.#isCurrent(sessionId, token.sessionIncarnationId) && active?.operationGeneration === token.operationGeneration;
  }

  /**
   * Compare and clear: a late finish leaves its successor's token alone.
   * @param {string} sessionId
   * @param {Token} token
   */
  finishOperation(sessionId, token) {
    if (!this.#holds(sessionId, token)) return;
    this.#operations.delete(sessionId);
    this.#changed(sessionId);
  }

  /**
   * Run a mutation and its refetch under one token. Nothing is ever retried.
   * Resolves to the mutation's answer, or to nothing if it could not begin or its session has gone.
   * @template T
   * @param {Identity} identity
   * @param {() => Promise<Status>} fetchStatus
   * @param {() => Promise<T>} [mutate] Without it, this is a refetch alone.
   * @returns {Promise<T | undefined>}
   */
  async operate({ session_id: sessionId, session_incarnation_id: incarnation }, fetchStatus, mutate) {
    const token = this.beginOperation(sessionId, incarnation);
    if (!token) return undefined;
    try {
      const [outcome] = await Promise.allSettled([mutate?.()]);
      // A failed refetch must not hide the mutation's outcome, and the next push or reconnection repairs it.
      if (this.#holds(sessionId, token)) await fetchStatus().then((status) => this.apply(status), () => {});
      if (!this.#holds(sessionId, token)) return undefined;
      if (outcome.status === "rejected") throw outcome.reason;
      return outcome.value;
    } finally {
      this.finishOperation(sessionId, token);
    }
  }
}

/** @param {Policy} policy */
const isComplete = (policy) =>
  [policy.auto_merge, policy.auto_merge_source, policy.auto_merge_revision].every((field) => field !== undefined);

/** @type {(next: Status, known: Policy | undefined) => boolean} */
function supersedes(next, known) {
  if (next.auto_merge_available === false || !isComplete(next)) return false;
  if (!known || !isComplete(known)) return true;
  if (next.auto_merge_source !== known.auto_merge_source) return next.auto_merge_source === "session";
  return Number(next.auto_merge_revision) >= Number(known.auto_merge_revision);
}

/**
 * @param {Status} next
 * @param {Status | undefined} known
 * @param {number} lead How many generations `next` is ahead.
 */
function availability(next, known, lead) {
  const before = known?.auto_merge_available ?? false;
  const reported = next.auto_merge_available ?? (isComplete(next) || before);
  // A read does not advance the generation, so of two statuses in one generation the available one wins.
  if (lead === 0) return before || reported;
  return lead > 0 ? reported : before;
}
