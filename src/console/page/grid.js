// A table of any height. Only the visible rows, and a few on either side, are in the DOM.

import { element, isolatedText } from "./dom.js";

const ROW_PIXELS = 26;
const OVERSCAN_ROWS = 10;
const MAX_CONTEXT_CHARACTERS = 40;
const MAX_CHANGE_CHARACTERS = 170;

const withRole = (role, node) => Object.assign(node, { role });

export function grid({ title, notes, columns, rows }) {
  const caption = [title && element("h3", isolatedText(title)), element("ul.faint", notes.map((note) => element("li", note)))];
  if (!rows.length) return element("div.sheet", caption);
  const headings = columns.map(([, letters, heading]) => element("div", element("span", letters), isolatedText(heading)));
  const head = element("div.row.head", [element("div"), ...headings].map((each) => withRole("columnheader", each)));
  const body = withRole("rowgroup", element("div"));
  const table = withRole("table", element("div.grid", withRole("row", head), body));
  Object.assign(table, { tabIndex: 0, ariaLabel: title || "Table", ariaRowCount: rows.length + 1 });
  table.style.setProperty("--columns", widths(columns, rows));
  body.style.height = `${rows.length * ROW_PIXELS}px`;
  const draw = () => {
    const first = Math.max(0, Math.floor(table.scrollTop / ROW_PIXELS) - OVERSCAN_ROWS);
    const visibleRows = rows.slice(first, first + Math.ceil(table.clientHeight / ROW_PIXELS) + 2 * OVERSCAN_ROWS);
    body.style.paddingTop = `${first * ROW_PIXELS}px`;
    body.replaceChildren(...visibleRows.map((each, offset) => row(each, first + offset, columns)));
  };
  table.addEventListener("scroll", draw, { passive: true });
  new ResizeObserver(draw).observe(table);
  return element("div.sheet", caption, table);
}

/** The CSS column widths that fit the longest cell of each column. A changed cell is shown as "old → new". */
function widths(columns, rows) {
  const length = (cell = "") =>
    typeof cell === "string"
      ? Math.min(cell.length, MAX_CONTEXT_CHARACTERS)
      : Math.min((cell.old?.length ?? -3) + 3 + (cell.new?.length ?? -3), MAX_CHANGE_CHARACTERS);
  const widest = (measure, minimum) => rows.reduce((max, each) => Math.max(max, measure(each)), minimum);
  const lengths = columns.map(([index, letters, heading]) =>
    widest((each) => length(each.cells[index]), letters.length + 1 + length(heading)),
  );
  const fit = (characters) => `calc(${characters + 1}ch + 16px)`;
  return [fit(widest((each) => each.label.length, 1)), ...lengths.map(fit)].join(" ");
}

function row({ label, cells }, index, columns) {
  const contents = columns.map(([column]) => withRole("cell", cell(cells[column])));
  const node = element("div.row", withRole("rowheader", element("div", label)), contents);
  return Object.assign(node, { role: "row", ariaRowIndex: index + 2 });
}

function cell(content = "") {
  const node = element("div");
  if (typeof content === "string") node.append(isolatedText(content));
  for (const [side, tag] of [["old", "del"], ["new", "ins"]].filter(([side]) => content[side] !== undefined)) {
    node.append(node.firstChild ? " → " : "", element(tag, isolatedText(content[side])));
    node.classList.add(side);
  }
  return Object.assign(node, { title: node.textContent });
}
