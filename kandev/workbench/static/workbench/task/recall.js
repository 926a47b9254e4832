/** Up and Down walk through the person's earlier prompts. What was in the box is parked meanwhile, and comes back. */

import { announceError } from "../announce.js";
import { isComposing } from "./keys.js";

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @type {(box: HTMLTextAreaElement, text: string) => boolean} */
function fitsOneLine(box, text) {
  const style = getComputedStyle(box);
  ruler.font = `${style.fontSize} ${style.fontFamily}`;
  const room = box.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
  return !text.includes("\n") && ruler.measureText(text).width < room;
}

export class Recall {
  /** @type {string[]} The parked draft, then ever older prompts, with any changes made to them. Empty at rest. */
  #texts = [];
  #place = 0;
  /** @type {string | undefined} What the last step put in the box. */
  #shown;
  #isLoaded = false;
  #isLoading = false;
  #box;
  #load;
  #changed;

  /**
   * @param {HTMLTextAreaElement} box
   * @param {() => Promise<string[]>} load Newest first.
   * @param {() => unknown} changed
   */
  constructor(box, load, changed) {
    this.#box = box;
    this.#load = load;
    this.#changed = changed;
    box.addEventListener("keydown", (event) => {
      if (isComposing(event) || event.shiftKey || event.ctrlKey || event.metaKey || event.altKey) return;
      const { value, selectionStart: at, selectionEnd } = box;
      if (at !== selectionEnd) return;
      const isUntouched = this.#place > 0 && value === this.#shown && at === value.length;
      // Anywhere else the arrows move the caret.
      const [onFirst, onLast] = [() => fitsOneLine(box, value.slice(0, at)), () => at === value.length || fitsOneLine(box, value)];
      if (event.key === "ArrowUp" && (isUntouched || onFirst())) this.#older().catch(announceError);
      else if (event.key === "ArrowDown" && this.#place && onLast()) this.#go(this.#place - 1);
      else if (event.key === "Escape" && this.#place) this.#go(0);
      else return;
      event.preventDefault();
    });
  }

  /** Return the draft that waits while an earlier prompt is in the box. */
  get parked() {
    return this.#place ? this.#texts[0] : "";
  }

  set parked(text) {
    [this.#texts, this.#place, this.#isLoaded] = [text ? [text, this.#box.value] : [], text ? 1 : 0, false];
  }

  async #older() {
    if (this.#isLoading) return;
    if (!this.#isLoaded) {
      const [before, texts] = [this.#box.value, this.#texts];
      this.#isLoading = true;
      const earlier = await this.#load().finally(() => (this.#isLoading = false));
      // The person has typed or sent meanwhile.
      if (this.#box.value !== before || this.#texts !== texts) return;
      const kept = this.#place ? texts : [before];
      [this.#texts, this.#isLoaded] = [[...kept, ...earlier.filter((text) => !kept.includes(text))], true];
    }
    if (this.#place + 1 < this.#texts.length) this.#go(this.#place + 1);
  }

  /** @param {number} place */
  #go(place) {
    this.#texts[this.#place] = this.#box.value;
    this.#box.value = this.#texts[(this.#place = place)];
    this.#shown = this.#box.value;
    this.#changed();
  }
}
