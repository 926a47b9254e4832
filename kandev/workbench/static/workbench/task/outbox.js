/**
 * Prompts between the keypress and the server's answer. They go in order, and outlast reloads and lost connections.
 * One that is refused stays here, with those behind it, until the person decides.
 *
 * @typedef {{complete: (text: string) => Promise<string>, giveBack: () => void}} Addition Words that are still to come.
 * @typedef {import("./drafts.js").Draft & {id: string, at: number, incarnation: string, afterStop: boolean,
 *   shown: import("../queue/client.js").Shown, ready: boolean, tried?: boolean, problem?: string}} Outgoing
 */

import { announce, announceError, speak } from "../announce.js";
import { find, findAll, fromTemplate, keepingFocus, on } from "../dom.js";
import { isOffline, newId } from "../http.js";
import { format, gettext } from "../i18n.js";
import { arrived } from "./attachments.js";
import { LocalStore } from "./local_store.js";

// On a good connection a prompt is confirmed sooner, and its row never shows.
const SHOWN_AFTER = 400;
const PREVIEW = 600;

/**
 * @param {import("../queue/client.js").QueueClient} queue
 * @param {string} name
 * @param {{sent: () => void, takeBack: (draft: import("./drafts.js").Draft) => void}} page
 */
export function outbox(queue, name, { sent, takeBack }) {
  const [list, box] = [find("#outbox"), find("#prompt")];
  const incarnation = queue.identity.session_incarnation_id;
  /** @type {Map<string, Addition | undefined>} This tab's own prompts. It alone has their files and their sound. */
  const own = new Map();
  /** @type {Set<string>} Those that are being completed, or have their place among the page's requests. */
  const underWay = new Set();
  /** @type {Promise<unknown>} A prompt leaves once the one before it is answered, so that it cannot pass a refused one. */
  let lastAnswer = Promise.resolve();

  /** @type {LocalStore<Outgoing>} */
  const store = new LocalStore(name, (id, prompt) => {
    const known = prompts.get(id);
    if (!prompt) prompts.delete(id);
    else if (known && own.has(id)) Object.assign(known, { problem: prompt.problem, tried: prompt.tried });
    else prompts.set(id, prompt);
    draw();
    if (own.size) deliver();
  });
  const prompts = new Map(store.all().map((prompt) => [prompt.id, prompt]));

  /** @param {Outgoing} prompt Why no try from this page can succeed, if none can. */
  function obstacle(prompt) {
    if (prompt.incarnation !== incarnation) return gettext("This session no longer exists.");
    return prompt.ready || own.has(prompt.id) ? "" : gettext("Its upload or dictation has not finished.");
  }

  /** @type {(prompt: Outgoing, index: number) => HTMLElement} */
  function row(prompt, index) {
    const made = fromTemplate("#outgoing-row");
    const problem = obstacle(prompt) || prompt.problem;
    const state = problem ? "refused" : index ? "behind" : queue.connected ? "sending" : "offline";
    made.dataset.id = prompt.id;
    made.hidden = !problem && Date.now() - prompt.at < SHOWN_AFTER;
    find(".text", made).textContent = [prompt.text.slice(0, PREVIEW), ...prompt.files.map((file) => file.name)].join(" ").trim();
    find(".problem", made).textContent = problem ?? "";
    for (const each of findAll("[data-when]", made)) each.hidden = each.dataset.when !== state;
    for (const button of findAll("button", made)) {
      button.id = `${button.dataset.does}-${prompt.id}`;
      // The server may have a prompt that went out and got no answer, so that one cannot be taken back.
      button.hidden = button.dataset.does === "retry" ? !problem || Boolean(obstacle(prompt)) : !problem && Boolean(prompt.tried);
    }
    return made;
  }

  function draw() {
    const rows = [...prompts.values()].map(row);
    if (rows.map((each) => each.outerHTML).join("") === list.innerHTML) return;
    keepingFocus(list, () => list.replaceChildren(...rows), box);
  }

  /** @type {(prompt: Outgoing, changes?: Partial<Outgoing>) => void} */
  function update(prompt, changes) {
    if (prompts.has(prompt.id)) store.put(Object.assign(prompt, changes));
    draw();
  }

  /** @param {string} id */
  function remove(id) {
    prompts.delete(id);
    own.delete(id);
    store.remove(id);
    draw();
  }

  /** @param {Outgoing} prompt */
  async function complete(prompt) {
    await arrived(prompt.files);
    const text = (await own.get(prompt.id)?.complete(prompt.text)) ?? prompt.text;
    update(prompt, { text, ready: true });
  }

  /** @param {string} id */
  async function send(id) {
    const [prompt] = prompts.values();
    // It was discarded, or one before it has to go first.
    if (prompt?.id !== id) return;
    update(prompt, { tried: true });
    // The id makes a repeat harmless, from this tab or from another.
    const entry = await queue.ask("message.queue.add", {
      client_queue_id: id,
      content: prompt.text,
      attachments: prompt.files.map(({ attachment_id }) => ({ attachment_id })),
      model: prompt.model || undefined,
      effort: prompt.effort || undefined,
      plan_mode: prompt.plan,
      after_stop: prompt.afterStop,
      shown: prompt.shown,
    });
    remove(id);
    if (entry.folded) announce(format(gettext("Added to #%(number)s"), { number: entry.position }));
    else speak(gettext("Prompt queued"));
    sent();
  }

  /** @type {(prompt: Outgoing, work: Promise<unknown>) => Promise<void>} */
  async function track(prompt, work) {
    underWay.add(prompt.id);
    try {
      await work;
    } catch (error) {
      // The next connection takes a finished one from here.
      if (!(prompt.ready && isOffline(error))) {
        if (prompts.has(prompt.id)) speak(/** @type {Error} */ (error).message);
        update(prompt, { problem: /** @type {Error} */ (error).message });
        queue.refetch().catch(announceError);
      }
    }
    underWay.delete(prompt.id);
    // Any behind it that were passed over line up again once all have settled, so that they keep their order.
    if (!prompts.has(prompt.id) || ![...underWay].some((id) => prompts.get(id)?.ready)) deliver();
  }

  /** Queue each prompt for sending. One that waits for a file, a dictation or the person blocks no other action. */
  function deliver() {
    for (const prompt of prompts.values()) {
      if (prompt.problem || obstacle(prompt)) return;
      if (!prompt.ready) return void (underWay.has(prompt.id) || track(prompt, complete(prompt)));
      if (underWay.has(prompt.id)) continue;
      lastAnswer = track(prompt, queue.inOrder(() => send(prompt.id), { after: lastAnswer, awaitsConnection: true }));
    }
  }

  on(list, "click", "[data-does]", (button) => {
    const prompt = prompts.get(button.closest("li")?.dataset.id ?? "");
    if (!prompt) return;
    const addition = prompt.ready ? undefined : own.get(prompt.id);
    if (button.dataset.does === "retry") update(prompt, { problem: "" });
    else remove(prompt.id);
    if (button.dataset.does === "edit") {
      takeBack({ ...prompt, files: prompt.files.filter((file) => file.attachment_id || file.copy_of || file.arrive) });
      addition?.giveBack();
    }
    deliver();
  });
  // Only this page has the files and the sound of a prompt that is not ready.
  addEventListener("beforeunload", (event) => [...own.keys()].some((id) => prompts.get(id)?.ready === false) && event.preventDefault());
  queue.addEventListener("subscribed", deliver);
  queue.addEventListener("change", () => {
    draw();
    if (queue.gone) deliver();
  });
  setTimeout(draw, SHOWN_AFTER);
  draw();

  /** @type {(draft: import("./drafts.js").Draft, addition?: Addition) => void} */
  return (draft, addition) => {
    const ready = !addition && draft.files.every((file) => file.attachment_id);
    const prompt = { ...draft, id: newId(), at: Date.now(), incarnation, ready, afterStop: queue.stopped, shown: queue.shownAndSent };
    queue.noteOwnPrompt(prompt.id);
    prompts.set(prompt.id, prompt);
    own.set(prompt.id, addition);
    update(prompt);
    setTimeout(draw, SHOWN_AFTER + 20);
    deliver();
  };
}
