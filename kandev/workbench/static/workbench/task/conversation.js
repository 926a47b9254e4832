/** The conversation: server-rendered messages, fetched by cursor whenever the socket says that there are more. */

import { announceError, speak } from "../announce.js";
import { element, find, findAll, on } from "../dom.js";
import { request } from "../http.js";
import { gettext } from "../i18n.js";
import { coalesced } from "../live.js";
import { inOrder, whileBusy } from "../submit.js";
import { listen } from "../socket.js";
import { joinCall, joinCalls } from "./tool_calls.js";

const NEAR_END = 40;
const RETRY_AFTER = 3000;

/** @param {Element | null} message */
const idOf = (message) => Number(message?.getAttribute("data-id"));

/** @param {ParentNode} root */
function addCopyButtons(root) {
  const { content } = find("#copy-code", document, HTMLTemplateElement);
  for (const block of findAll(".prose pre.code", root)) block.prepend(content.cloneNode(true));
}

/** @param {import("../queue/client.js").QueueClient} queue */
export function conversation(queue) {
  const scroller = find("#conversation");
  const list = find("#messages");
  const [older, latest] = [find("#older"), find("#latest")];
  const { session_id: sessionId, session_incarnation_id: incarnation } = queue.identity;
  let cursor = Number(list.dataset.cursor);
  let following = true;

  // One fetch at a time: a change to an older message must not fall between that page's read and its arrival.
  const inTurn = inOrder();

  /** @param {string} query */
  async function fetchMessages(query) {
    const page = await request("GET", `${list.dataset.url}?${query}`);
    const { content } = element("template", { innerHTML: page.html });
    addCopyButtons(content);
    return { ...page, messages: [...content.children] };
  }

  /** @param {Element} message A folded message comes without its inside. */
  async function unfold(message) {
    const inside = message.isConnected && message.querySelector("details[open] > .inside");
    if (inside) inside.innerHTML = await request("GET", `${list.dataset.url}/${idOf(message)}`);
  }

  /** @param {Element} message */
  function place(message) {
    const shown = document.getElementById(message.id);
    if (shown) {
      const hadFocus = shown.contains(document.activeElement);
      const [inside, fold] = [shown.querySelector("details[open] > .inside"), message.querySelector("details")];
      if (inside && fold) {
        // Opening it fetches the new inside. The old one stands in until then.
        find(".inside", fold).replaceWith(inside);
        fold.open = true;
      }
      shown.replaceWith(message);
      const row = joinCall(message);
      if (hadFocus) (row.querySelector("summary") ?? scroller).focus({ preventScroll: true });
    } else if (older.hidden || idOf(message) > idOf(list.firstElementChild)) {
      // Changes come in order of revision, and messages stand in order of id.
      let above = list.lastElementChild;
      while (above && idOf(above) > idOf(message)) above = above.previousElementSibling;
      if (above) above.after(message);
      else list.prepend(message);
      joinCall(message);
    }
  }

  async function fetchChanges() {
    for (let more = true; more && !queue.gone; ) {
      const page = await fetchMessages(`after=${cursor}`);
      page.messages.forEach(place);
      ({ cursor, more } = page);
    }
  }

  const catchUp = coalesced(() => inTurn(fetchChanges).catch(() => queue.connected && setTimeout(catchUp, RETRY_AFTER)), 60);
  queue.addEventListener("subscribed", catchUp);
  listen("session.messages_changed", (push) => push.session_incarnation_id === incarnation && push.revision > cursor && catchUp());

  async function fetchOlder() {
    const first = /** @type {Element} */ (list.firstElementChild);
    const page = await fetchMessages(`before=${idOf(first)}`);
    // Measured at the end, since the first row may be joined to an older one.
    const bottom = list.getBoundingClientRect().bottom;
    following = false;
    list.prepend(...page.messages);
    joinCalls(list);
    if (!page.more && older.contains(document.activeElement)) scroller.focus({ preventScroll: true });
    older.hidden = !page.more;
    scroller.scrollTop += list.getBoundingClientRect().bottom - bottom;
  }
  on(older, "click", "button", () => inTurn(fetchOlder).catch(announceError));

  // Opening at a message. One far back is fetched with its neighbours, and a button stands for the gap after them.

  /** @type {(gap: HTMLElement, end: number) => Promise<void>} `end` is the first message that was there before. */
  async function narrow(gap, end) {
    const page = await fetchMessages(`following=${idOf(gap)}`);
    const top = scroller.scrollTop;
    for (const message of page.messages) {
      if (idOf(message) >= end) break;
      // A live change may have put it there already.
      document.getElementById(message.id)?.remove();
      gap.before(message);
    }
    gap.dataset.id = page.last;
    if (!page.more || page.last >= end) {
      if (gap.contains(document.activeElement)) scroller.focus({ preventScroll: true });
      gap.remove();
    }
    joinCalls(list);
    scroller.scrollTop = top;
  }

  /** @param {number} id */
  async function fetchAround(id) {
    const end = idOf(list.firstElementChild);
    const page = await fetchMessages(`before=${id + 1}`);
    const button = element("button", { className: "button small" }, gettext("Load later messages"));
    const gap = element("div", { className: "older gap" }, button);
    gap.dataset.id = String(id);
    button.addEventListener("click", () => inTurn(() => narrow(gap, end)).catch(announceError));
    list.prepend(...page.messages, gap);
    older.hidden = !page.more;
    await narrow(gap, end);
  }

  async function openNamed() {
    const id = Number(location.hash.match(/^#message-(\d+)$/)?.[1]);
    if (!id) return;
    // A fresh page has no gap that it could lie in.
    if (list.querySelector(".gap") && !document.getElementById(`message-${id}`)) return location.reload();
    if (!older.hidden && id < idOf(list.firstElementChild)) await fetchAround(id);
    const named = document.getElementById(`message-${id}`);
    if (!named) return;
    const row = /** @type {HTMLElement} */ (joinCall(named));
    list.querySelector(".found")?.classList.remove("found");
    row.classList.add("found");
    const fold = row.querySelector("details");
    if (fold) fold.open = true;
    following = false;
    row.tabIndex = -1;
    row.focus({ preventScroll: true });
    scroller.scrollTop += row.getBoundingClientRect().top - scroller.getBoundingClientRect().top - scroller.clientHeight / 4;
  }
  const openAtAddress = () => inTurn(openNamed).catch(announceError);
  addEventListener("hashchange", openAtAddress);
  openAtAddress();

  // Following the end

  let lastTop = 0;
  function follow() {
    following = latest.hidden = true;
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }
  function noteScroll() {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
    // Growth also leaves the end behind. Only a move upwards is the reader's.
    if (atEnd || scroller.scrollTop < lastTop) following = atEnd;
    lastTop = scroller.scrollTop;
    latest.hidden = following;
  }
  scroller.addEventListener("scroll", noteScroll);
  const resized = new ResizeObserver(() => {
    if (!scroller.clientHeight) return;
    noteScroll();
    if (following) follow();
  });
  resized.observe(list);
  resized.observe(scroller);
  latest.addEventListener("click", follow);
  // What a reader unfolds stays where they clicked.
  on(list, "click", "details:not([open]) > summary", () => (following = false));

  // Controls in messages

  list.addEventListener(
    "toggle",
    ({ target }) => {
      const message = /** @type {Element} */ (target).closest("[data-id]");
      if (message) inTurn(() => unfold(message)).catch(announceError);
    },
    true,
  );
  addCopyButtons(list);
  joinCalls(list);

  /** @param {HTMLElement} button */
  const messageOf = (button) => idOf(button.closest("[data-id]"));
  /** @type {(control: HTMLElement, answer: object) => Promise<unknown>} */
  const reply = (control, answer) =>
    request("POST", `/api/sessions/${sessionId}/permissions/${messageOf(control)}`, { session_incarnation_id: incarnation, ...answer }).then(
      () => speak(gettext("Answered")),
      announceError,
    );
  on(list, "click", "[data-option]", (button) => reply(button, { option_id: button.dataset.option }));
  on(list, "submit", "[data-question]", (form, event) => {
    event.preventDefault();
    const given = new FormData(/** @type {HTMLFormElement} */ (form));
    const values = Object.fromEntries([...given.keys()].map((name) => [name, given.getAll(name)]));
    whileBusy(form, () => reply(form, { option_id: "accept", values }));
  });
  on(list, "click", "[data-allows-host]", (button) =>
    request("POST", `/api/tasks/${queue.identity.task_id}/network`, { host: button.dataset.allowsHost }).then(() => speak(gettext("Allowed")), announceError),
  );
  on(list, "click", "[data-resend]", (button) => {
    queue.mutate("resend", { message_id: messageOf(button) }).then(() => speak(gettext("Prompt queued")), announceError);
  });

  return { follow };
}
