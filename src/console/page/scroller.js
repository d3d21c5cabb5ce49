// Scrolls over an area of any size. A browser cannot lay out an element of more than about 17 million pixels, so for a
// larger area the scroll bars are scaled down, and the true offsets are kept here.

import { element } from "./dom.js";

const MAX_PIXELS = 8_000_000;
const WHEEL_LINE_PIXELS = 24;
const AXES = [
  { size: "width", client: "clientWidth", scroll: "scrollLeft", delta: "deltaX" },
  { size: "height", client: "clientHeight", scroll: "scrollTop", delta: "deltaY" },
];

export class Scroller {
  /** The offsets from the left and from the top. */
  offsets = [0, 0];
  #sizes = [0, 0];
  /** Where the scroll bars were last put. If they are found elsewhere, the user has moved them. */
  #barPositions = [0, 0];

  /** `content` stays in view, and `onChange` has to draw it for the new offsets. */
  constructor(content, onChange) {
    this.content = content;
    this.onChange = onChange;
    this.spacer = element("div.spacer", content);
    this.node = element("div.scroller", this.spacer);
    this.node.addEventListener("scroll", () => this.#followBars(), { passive: true });
    this.node.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    new ResizeObserver(() => this.node.clientHeight && this.scrollTo(this.offsets)).observe(this.node);
  }

  get viewport() {
    return AXES.map(({ client }) => this.node[client]);
  }

  setSize(sizes) {
    this.#sizes = sizes;
    AXES.forEach(({ size }, axis) => (this.spacer.style[size] = `${Math.min(sizes[axis], MAX_PIXELS)}px`));
  }

  scrollTo(offsets) {
    AXES.forEach(({ size, scroll }, axis) => {
      this.content.style[size] = `${Math.min(this.viewport[axis], this.#sizes[axis])}px`;
      this.offsets[axis] = Math.max(0, Math.min(offsets[axis], this.#sizes[axis] - this.viewport[axis]));
      this.node[scroll] = this.offsets[axis] / this.#scale(axis);
      this.#barPositions[axis] = this.node[scroll];
    });
    this.onChange();
  }

  #scale(axis) {
    const [size, viewport] = [this.#sizes[axis], this.viewport[axis]];
    return size > MAX_PIXELS ? (size - viewport) / (MAX_PIXELS - viewport) : 1;
  }

  #followBars() {
    // A hidden element reports its bars at 0.
    if (!this.node.clientHeight) return;
    AXES.forEach(({ scroll }, axis) => {
      if (this.node[scroll] === this.#barPositions[axis]) return;
      this.#barPositions[axis] = this.node[scroll];
      this.offsets[axis] = this.node[scroll] * this.#scale(axis);
    });
    this.onChange();
  }

  /** With scaled bars, the browser's own step would skip rows. */
  #onWheel(event) {
    if (event.ctrlKey || this.#sizes.every((size) => size <= MAX_PIXELS)) return;
    event.preventDefault();
    const deltas = AXES.map(({ delta }) => event[delta] * (event.deltaMode ? WHEEL_LINE_PIXELS : 1));
    if (event.shiftKey && !event.deltaX) deltas.reverse();
    this.scrollTo(this.offsets.map((offset, axis) => offset + deltas[axis]));
  }
}
