/**
 * Dragging a card to another step, by pointer or by keyboard. Nothing moves until it is dropped, since passing through
 * a step would start its agent. The board may be redrawn meanwhile, so the card is tracked by id.
 */

import { speak } from "./announce.js";
import "./board_filter.js";
import { element, find, findAll, on } from "./dom.js";
import { format, gettext } from "./i18n.js";
import "./live.js";
import "./workflow/start.js";
import { moveAll, taskOf } from "./workflow/moves.js";

const DRAG_FROM_PIXELS = 6;
const EDGE_PIXELS = 48;
const SCROLL_PIXELS_PER_FRAME = 10;

const board = find("#board");
/** @type {{task: string, to: string} | null} */
let carried = null;

/** @param {Element | null | undefined} part */
const stepAround = (part) => /** @type {HTMLElement | null | undefined} */ (part?.closest(".step"));
const carriedCard = () => carried && document.getElementById(`card-${carried.task}`);
const target = () => findAll(".step", board).find((step) => step.dataset.step === carried?.to);

function draw() {
  for (const step of findAll(".step", board)) step.classList.toggle("target", step.dataset.step === carried?.to);
  board.querySelector(".lifted")?.classList.remove("lifted");
  carriedCard()?.classList.add("lifted");
}

/**
 * @param {string} task
 * @param {HTMLElement | null | undefined} step
 */
function carry(task, step) {
  carried = { task, to: step?.dataset.step ?? "" };
  draw();
}

/** @param {boolean} moving */
function putDown(moving) {
  const [card, step] = [carriedCard(), target()];
  carried = null;
  draw();
  if (!moving || !card || !step || step.contains(card)) return speak(gettext("Not moved"));
  moveAll(card, step.dataset.step ?? "", step.dataset.name ?? "");
}

board.addEventListener("refreshed", draw);

// Keyboard

on(board, "click", ".grip", (grip, event) => {
  // A click that is not a key's or a screen reader's: the pointer was pressed and never dragged.
  if (event.detail) return find(`#actions-${taskOf(grip)}`).click();
  if (carried) return putDown(true);
  carry(taskOf(grip), stepAround(grip));
  speak(gettext("Picked up. Choose a step with the arrow keys."));
});

on(board, "keydown", ".grip", (grip, event) => {
  const by = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (!carried) return;
  if (event.key === "Tab") return putDown(false);
  if (!by) return;
  event.preventDefault();
  const steps = findAll(".step", board);
  const next = steps[steps.findIndex((step) => step.dataset.step === carried?.to) + by];
  if (!next) return;
  carry(taskOf(grip), next);
  find("header", next).scrollIntoView({ block: "nearest", inline: "nearest" });
  speak(format(gettext("Over %(step)s"), { step: next.dataset.name ?? "" }));
});

document.addEventListener("keydown", (event) => event.key === "Escape" && carried && putDown(false));

// Pointer. A finger drags by the grip alone, so that the rest of a card scrolls the board.

on(board, "pointerdown", ".task-card", (card, press) => {
  const pressed = /** @type {Element} */ (press.target);
  const grips = pressed.closest(".grip") || (press.pointerType === "mouse" && !pressed.closest("button, .menu"));
  if (carried) putDown(false);
  if (!grips || press.button !== 0) return;

  const ghost = element("div", { className: "ghost truncate" }, find(".title", card).textContent ?? "");
  const gesture = new AbortController();
  const options = { signal: gesture.signal };
  let { clientX: x, clientY: y } = press;

  function follow() {
    // Escape has put it down.
    if (!carried) return end();
    const { left, right } = board.getBoundingClientRect();
    board.scrollLeft += SCROLL_PIXELS_PER_FRAME * (Number(x > right - EDGE_PIXELS) - Number(x < left + EDGE_PIXELS));
    ghost.style.translate = `calc(${x}px - 50%) calc(${y}px - 120%)`;
    aim();
    requestAnimationFrame(() => gesture.signal.aborted || follow());
  }

  const aim = () => carry(taskOf(card), stepAround(document.elementFromPoint(x, y)));

  function end() {
    gesture.abort();
    ghost.remove();
  }

  /** @param {PointerEvent} event */
  function move(event) {
    ({ clientX: x, clientY: y } = event);
    if (ghost.isConnected || Math.hypot(x - press.clientX, y - press.clientY) < DRAG_FROM_PIXELS) return;
    // Capture on the board, which outlives a redraw. This also keeps the release from clicking the card's link.
    board.setPointerCapture(press.pointerId);
    board.after(ghost);
    aim();
    follow();
  }

  /** @param {PointerEvent} event */
  function release(event) {
    if (carried) {
      aim();
      putDown(event.type === "pointerup");
    }
    end();
  }

  document.addEventListener("pointermove", move, options);
  document.addEventListener("pointerup", release, options);
  document.addEventListener("pointercancel", release, options);
});

// Menus are filled as they open, or each card would carry a copy of every step.

board.addEventListener(
  "beforetoggle",
  ({ target: menu }) => {
    if (!(menu instanceof HTMLElement) || menu.children.length) return;
    menu.append(find("#card-menu", board, HTMLTemplateElement).content.cloneNode(true));
    find(`[data-moves-to="${stepAround(menu)?.dataset.step}"]`, menu).remove();
    if (menu.closest("[data-attempts]")) {
      for (const item of findAll("hr ~ *", menu)) item.remove();
      menu.append(find("#attempts-menu", board, HTMLTemplateElement).content.cloneNode(true));
    }
    for (const name of ["href", "formaction"]) {
      for (const item of findAll(`:scope > [${name}]`, menu)) {
        item.setAttribute(name, item.getAttribute(name)?.replace("TASK", taskOf(menu)) ?? "");
      }
    }
  },
  true,
);
