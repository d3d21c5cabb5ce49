// Draws one sheet, and moves a cursor over it. Only the cells in view are in the DOM, and few more are loaded.

import { coalesced, element, fill, isolatedText, withProperties } from "./dom.js";
import { Scroller } from "./scroller.js";

const ROW_PIXELS = 24;
const HEAD_PIXELS = 26;
const CHARACTER_PIXELS = 7.6;
/** A cell's padding and border, and room for an ellipsis or two. */
const PADDING_PIXELS = 24;
const EXTRA_ROWS = 30;
const EXTRA_COLUMNS = 4;
/** In a shorter text, the difference is plain to see. */
const MIN_MARKED_LENGTH = 14;
const SIGNS = { added: "+", removed: "−" };
let lastId = 0;

/** An old and a new text. In long texts, the part that differs is marked. */
export function oldAndNew(old, text) {
  const [one, other] = [[...old], [...text]];
  const shorter = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < shorter && one[start] === other[start]) start++;
  while (start + end < shorter && one.at(-1 - end) === other.at(-1 - end)) end++;
  const marked = (characters) => {
    const part = (from, to) => characters.slice(from, to).join("");
    if (shorter < MIN_MARKED_LENGTH || start + end < shorter / 3) return part();
    return [part(0, start), element("mark", part(start, characters.length - end)), part(characters.length - end)];
  };
  return [element("del", isolatedText(marked(one))), element("ins", isolatedText(marked(other)))];
}

export class Grid {
  /** What is shown: the sheet's index, whether the filter is on, and how many rows that leaves. */
  #view = null;
  #row = 0;
  #column = 0;
  /** Where each column starts, and then where the last one ends. */
  #edges = [0];
  #labelPixels = 0;
  #loaded = null;
  #cursorId = `cursor-${++lastId}`;

  /** `inTurn` runs a move once the earlier ones have ended. One that waits for the server must not be overtaken. */
  constructor({ query, inTurn, onMove, onError }) {
    Object.assign(this, { query, inTurn, onMove, onError });
    this.content = element("div.cells");
    this.scroller = new Scroller(this.content, () => this.#draw());
    this.node = withProperties(this.scroller.node, {
      role: "grid",
      tabIndex: 0,
      ariaLabel: "Cells",
      ariaReadOnly: true,
    });
    this.node.addEventListener("keydown", (event) => this.#onKey(event));
    this.node.addEventListener("mousedown", ({ target }) => {
      const cell = target.closest("[role=gridcell]");
      if (cell) this.moveTo(cell.parentElement.ariaRowIndex - 2, cell.ariaColIndex - 2);
    });
  }

  get cursor() {
    return {
      sheet: this.#view?.sheet ?? 0,
      row: this.#row,
      column: this.#column,
      only_changed: !!this.#view?.only_changed,
    };
  }

  /** `widths` are in characters. `lastNumber` is about the highest row number. */
  show(view, widths, lastNumber) {
    this.#view = view;
    this.#loaded = null;
    this.#edges = [0];
    for (const width of widths)
      this.#edges.push(this.#edges.at(-1) + Math.ceil(width * CHARACTER_PIXELS) + PADDING_PIXELS);
    this.#labelPixels = Math.ceil((`${lastNumber}`.length + 1) * CHARACTER_PIXELS) + PADDING_PIXELS;
    this.node.ariaRowCount = view.rows + 1;
    this.node.ariaColCount = widths.length + 1;
    // The spare row lets the last one come into view whole, although scrolling goes row by row.
    this.scroller.setSize([this.#labelPixels + this.#edges.at(-1), HEAD_PIXELS + (view.rows + 1) * ROW_PIXELS]);
    this.scroller.scrollTo([0, 0]);
  }

  get #pageRows() {
    return Math.max(1, Math.floor((this.scroller.viewport[1] - HEAD_PIXELS) / ROW_PIXELS));
  }

  get #firstRow() {
    return Math.floor(this.scroller.offsets[1] / ROW_PIXELS);
  }

  /** With `isJump`, a row that is out of view comes to the middle, so that its neighbours show too. */
  moveTo(row, column, isJump = false) {
    if (!this.#view) return;
    this.#row = row = Math.max(0, Math.min(row, this.#view.rows - 1));
    this.#column = column = Math.max(0, Math.min(column, this.#edges.length - 2));
    let first = Math.min(row, Math.max(this.#firstRow, row - this.#pageRows + 1));
    if (isJump && first !== this.#firstRow) first = row - Math.floor(this.#pageRows / 2);
    const showingEnd = (this.#edges[column + 1] ?? 0) + this.#labelPixels - this.scroller.viewport[0];
    const left = Math.min(this.#edges[column], Math.max(this.scroller.offsets[0], showingEnd));
    this.scroller.scrollTo([left, first * ROW_PIXELS]);
    this.onMove();
  }

  #onKey(event) {
    if (!this.#target(event) || event.altKey) return;
    event.preventDefault();
    this.inTurn(() => this.moveTo(...this.#target(event)));
  }

  /** The row and the column that a key leads to, if it is one that moves the cursor. */
  #target(event) {
    const [row, column, page] = [this.#row, this.#column, this.#pageRows];
    const toEdge = event.ctrlKey || event.metaKey;
    const step = toEdge ? Infinity : 1;
    return {
      ArrowUp: [row - step, column],
      ArrowDown: [row + step, column],
      ArrowLeft: [row, column - step],
      ArrowRight: [row, column + step],
      PageUp: [row - page, column],
      PageDown: [row + page, column],
      Home: [toEdge ? 0 : row, 0],
      End: [toEdge ? Infinity : row, Infinity],
    }[event.key];
  }

  /** The rows and columns in view. */
  #visible() {
    const [left, width] = [this.scroller.offsets[0], this.scroller.viewport[0]];
    const count = this.#edges.length - 1;
    const start = Math.max(
      0,
      this.#edges.findLastIndex((edge) => edge <= left),
    );
    let end = start;
    while (end < count && this.#edges[end] < left + width) end++;
    const rows = { start: this.#firstRow, end: Math.min(this.#firstRow + this.#pageRows + 1, this.#view.rows) };
    return { rows, columns: { start, end } };
  }

  #isLoaded({ rows, columns }) {
    const covers = (outer, inner) => outer.start <= inner.start && inner.end <= outer.end;
    return !!this.#loaded && covers(this.#loaded.rows, rows) && covers(this.#loaded.columns, columns);
  }

  #load = coalesced(async () => {
    const [view, visible] = [this.#view, this.#visible()];
    if (this.#isLoaded(visible)) return;
    const widen = ({ start, end }, extra) => ({ start: Math.max(0, start - extra), end: end + extra });
    const area = { rows: widen(visible.rows, EXTRA_ROWS), columns: widen(visible.columns, EXTRA_COLUMNS) };
    const window = await this.query({ kind: "window", sheet: view.sheet, only_changed: view.only_changed, ...area });
    if (view !== this.#view) return;
    this.#loaded = { ...area, window };
    this.#draw();
  });

  #draw() {
    if (!this.#view) return;
    const { rows, columns } = this.#visible();
    const isLoaded = this.#isLoaded({ rows, columns });
    if (!isLoaded) this.#load().catch(this.onError);
    const indexes = ({ start, end }) => Array.from({ length: Math.max(0, end - start) }, (_, offset) => start + offset);
    const loaded = this.#loaded ?? { rows, columns, window: { rows: [], columns: [] } };
    const line = (index, label, cellAt) => {
      label.style.width = `${this.#labelPixels}px`;
      const cells = indexes(columns).map((column) => {
        const cell = withProperties(cellAt(column, column - loaded.columns.start), { ariaColIndex: column + 2 });
        cell.style.left = `${this.#labelPixels + this.#edges[column] - this.scroller.offsets[0]}px`;
        cell.style.width = `${this.#edges[column + 1] - this.#edges[column]}px`;
        return cell;
      });
      return withProperties(element("div.row", label, cells), { role: "row", ariaRowIndex: index });
    };
    const corner = withProperties(element("div.label"), { role: "columnheader" });
    const head = line(1, corner, (_, offset) => heading(loaded.window.columns[offset]));
    const body = indexes(rows).map((index) => {
      const row = loaded.window.rows[index - loaded.rows.start];
      return line(index + 2, rowLabel(row), (column, offset) => {
        const isCursor = index === this.#row && column === this.#column;
        return withProperties(cell(row?.cells[offset]), isCursor && { id: this.#cursorId, ariaSelected: true });
      });
    });
    const nothing = this.#view.only_changed ? "No row of this sheet changed." : "This sheet is empty.";
    fill(this.content, head, body);
    this.node.dataset.empty = this.#view.rows ? "" : nothing;
    this.node.ariaBusy = !isLoaded;
    this.node.setAttribute("aria-activedescendant", this.#cursorId);
  }
}

function withChange(node, role, change) {
  node.dataset.change = change;
  return withProperties(node, { role });
}

function heading({ label, heading: text, change } = {}) {
  const node = element("div", element("span", SIGNS[change], label), isolatedText(text));
  return withChange(withProperties(node, { title: text ?? "" }), "columnheader", change);
}

function rowLabel({ number, change } = {}) {
  const sign = change === "moved" ? "↕" : SIGNS[change];
  const node = element("div.label", sign && withProperties(element("span", sign), { title: change }), number);
  return withChange(node, "rowheader", change);
}

function cell({ old, text, change, is_number } = {}) {
  const [before, after] = old === undefined ? [] : oldAndNew(old, text);
  const content = before ? [before, element("span.arrow", " → "), after] : isolatedText(text);
  return withChange(element(is_number ? "div.number" : "div", content), "gridcell", change);
}
