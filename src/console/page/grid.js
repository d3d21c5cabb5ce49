// A table of any height. Only the rows in sight are in the page.

import { element, isolated } from "./dom.js";

const ROW_PIXELS = 26;
const SPARE_ROWS = 10;
const MAX_CONTEXT_CHARACTERS = 40;
const MAX_CHANGE_CHARACTERS = 170;

const withRole = (role, made) => Object.assign(made, { role });

export function grid({ title, notes, columns, rows }) {
  const caption = [title && element("h3", isolated(title)), element("ul.faint", notes.map((note) => element("li", note)))];
  if (!rows.length) return element("div.sheet", caption);
  const headings = columns.map(([, letters, heading]) => element("div", element("span", letters), isolated(heading)));
  const head = element("div.row.head", [element("div"), ...headings].map((each) => withRole("columnheader", each)));
  const body = withRole("rowgroup", element("div"));
  const table = withRole("table", element("div.grid", withRole("row", head), body));
  Object.assign(table, { tabIndex: 0, ariaLabel: title || "Table", ariaRowCount: rows.length + 1 });
  table.style.setProperty("--columns", widths(columns, rows));
  body.style.height = `${rows.length * ROW_PIXELS}px`;
  const draw = () => {
    const first = Math.max(0, Math.floor(table.scrollTop / ROW_PIXELS) - SPARE_ROWS);
    const inSight = rows.slice(first, first + Math.ceil(table.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
    body.style.paddingTop = `${first * ROW_PIXELS}px`;
    body.replaceChildren(...inSight.map((each, offset) => row(each, first + offset, columns)));
  };
  table.addEventListener("scroll", draw, { passive: true });
  new ResizeObserver(draw).observe(table);
  return element("div.sheet", caption, table);
}

function widths(columns, rows) {
  const length = (cell = "") =>
    typeof cell === "string"
      ? Math.min(cell.length, MAX_CONTEXT_CHARACTERS)
      : Math.min((cell.old?.length ?? -3) + 3 + (cell.new?.length ?? -3), MAX_CHANGE_CHARACTERS);
  const widest = (measure, least) => rows.reduce((most, each) => Math.max(most, measure(each)), least);
  const lengths = columns.map(([index, letters, heading]) =>
    widest((each) => length(each.cells[index]), letters.length + 1 + length(heading)),
  );
  const fit = (characters) => `calc(${characters + 1}ch + 16px)`;
  return [fit(widest((each) => each.label.length, 1)), ...lengths.map(fit)].join(" ");
}

function row({ label, cells }, index, columns) {
  const contents = columns.map(([column]) => withRole("cell", cell(cells[column])));
  const made = element("div.row", withRole("rowheader", element("div", label)), contents);
  return Object.assign(made, { role: "row", ariaRowIndex: index + 2 });
}

function cell(content = "") {
  const made = element("div");
  if (typeof content === "string") made.append(isolated(content));
  for (const [side, tag] of [["old", "del"], ["new", "ins"]].filter(([side]) => content[side] !== undefined)) {
    made.append(made.firstChild ? " → " : "", element(tag, isolated(content[side])));
    made.classList.add(side);
  }
  return Object.assign(made, { title: made.textContent });
}
