/** Reordering a list's rows by their `[data-grip]`, with a mouse, a finger or the arrow keys. */

import { findAll, on } from "../dom.js";

const SCROLL_STEP = 6;

/**
 * @param {HTMLElement} list
 * @param {(row: HTMLElement, index: number) => unknown} move Asks for the row to be put at that index.
 */
export function reorderable(list, move) {
  /** @param {HTMLElement} grip */
  const rowOf = (grip) => (grip.ariaDisabled === "true" ? null : grip.closest("li"));
  const rows = () => findAll(":scope > li:not(.left)", list);

  on(list, "keydown", "[data-grip]", (grip, event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const row = rowOf(grip);
    if (step) event.preventDefault();
    if (step && row) move(row, rows().indexOf(row) + step);
  });

  on(list, "pointerdown", "[data-grip]", (grip, down) => {
    const row = rowOf(grip);
    if (!row || down.button !== 0) return;
    const start = down.clientY + list.scrollTop;
    const dragging = new AbortController();
    const options = { signal: dragging.signal };
    let y = down.clientY;

    const others = () => rows().filter((other) => other !== row);
    const target = () =>
      others().filter((other) => other.getBoundingClientRect().top + other.offsetHeight / 2 < y).length;

    /** @param {number} index */
    const mark = (index) => {
      others().forEach((other, at, all) => {
        other.classList.toggle("drop-before", at === index);
        other.classList.toggle("drop-after", at === index - 1 && index === all.length);
      });
    };

    const draw = () => {
      if (dragging.signal.aborted) return;
      const { top, bottom } = list.getBoundingClientRect();
      list.scrollTop += y < top ? -SCROLL_STEP : y > bottom ? SCROLL_STEP : 0;
      // Clamped to the list, or dragging the row would extend the scrollable area.
      const last = /** @type {HTMLElement} */ (rows().at(-1));
      const room = last.offsetTop + last.offsetHeight - row.offsetTop - row.offsetHeight;
      row.style.translate = `0 ${Math.min(room, y + list.scrollTop - start)}px`;
      mark(target());
      requestAnimationFrame(draw);
    };

    /** @param {PointerEvent} event */
    const end = (event) => {
      dragging.abort();
      row.style.translate = "";
      row.classList.remove("dragged");
      mark(-1);
      if (event.type === "pointerup") move(row, target());
    };

    grip.setPointerCapture(down.pointerId);
    row.classList.add("dragged");
    document.addEventListener("pointermove", (event) => (y = event.clientY), options);
    document.addEventListener("pointerup", end, options);
    document.addEventListener("pointercancel", end, options);
    draw();
  });
}
