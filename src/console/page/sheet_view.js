// A file's grid with its controls: next change, search, go to cell, the filter, the sheets and the selected cell.

import * as api from "./api.js";
import { button, checkbox, coalesced, element, fill, formatCount, isolatedText, withProperties } from "./dom.js";
import { Grid, oldAndNew } from "./grid.js";
import { selectTab, tabList } from "./tabs.js";

/** Reads "B7", "Data!B7" or "'My data'!B7". */
function parsePlace(text) {
  const mark = text.lastIndexOf("!");
  const sheet =
    mark < 0
      ? null
      : text
          .slice(0, mark)
          .trim()
          .replace(/^'(.*)'$/, (_, name) => name.replaceAll("''", "'"));
  return { sheet, cell: text.slice(mark + 1).trim() };
}

export class SheetView {
  #source = null;
  #sheets = [];
  /** Each move starts from where the previous one ended, so they run in turn. */
  #moves = Promise.resolve();
  #lastSearch = "";

  /** `actions` go beside the sheets' tabs. */
  constructor(actions) {
    const field = (label, key, onEnter) => {
      const onkeydown = (event) => {
        if (event.key === "Enter" && event.target.value) onEnter(event.target.value, event.shiftKey);
        if (event.key === "Escape") this.grid.node.focus();
      };
      return withProperties(element("input"), {
        type: "text",
        placeholder: label,
        ariaLabel: label,
        title: `${label} (${key})`,
        onkeydown,
      });
    };
    const step = (label, title, isBackward) =>
      withProperties(
        button("button", label, () => this.#next(null, isBackward)),
        { title, ariaLabel: title.slice(0, -4) },
      );
    const onError = (error) => this.#report(error.message, true);
    this.grid = new Grid({
      query: (query) => this.#query(query),
      inTurn: (move) => this.#move(move),
      onMove: () => this.#showDetails().catch(onError),
      onError,
    });
    this.search = field("Search", "/", (text, isBackward) => this.#next(text, isBackward));
    this.address = field("Go to cell", "G", (text) =>
      this.goTo(parsePlace(text)).then((isFound) => isFound && this.grid.node.focus()),
    );
    this.filter = checkbox(false, () => this.#toggleFilter());
    this.changeControls = element(
      "div.bar",
      step("↑ Previous", "Previous change (P)", true),
      step("↓ Next change", "Next change (N)", false),
      withProperties(element("label", this.filter, "Changed rows only"), { title: "Changed rows only (C)" }),
    );
    this.status = withProperties(element("span.status"), { role: "status" });
    this.details = withProperties(element("div.cell-details"), {
      ariaLive: "polite",
      ariaLabel: "Selected cell",
      role: "region",
      tabIndex: 0,
    });
    this.tabs = tabList(withProperties(element("div.sheets"), { ariaLabel: "Sheets" }), (tab) => this.#openSheet(tab));
    const toolbar = element("div.bar.toolbar", this.changeControls, this.status, this.search, this.address);
    this.node = element(
      "div.sheet-view",
      toolbar,
      this.grid.node,
      this.details,
      element("footer.bar", this.tabs, actions),
    );
    this.changeControls.hidden = true;
  }

  /** Handles the one-key shortcuts, unless the user is typing. */
  onKey(event) {
    if (event.target.type === "text" || event.ctrlKey || event.metaKey || event.altKey) return;
    const edit = (field) => (field.focus(), field.select());
    const action = {
      n: () => this.#next(null, false),
      p: () => this.#next(null, true),
      c: () => this.changeControls.hidden || this.filter.click(),
      g: () => edit(this.address),
      "/": () => edit(this.search),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** Shows a file. If it replaces another version of that file, the cursor stays. */
  open(source) {
    return this.#move(async () => {
      const isFirst = !this.#source;
      this.#source = source;
      this.#report("Loading…");
      this.grid.node.classList.add("stale");
      const sheets = await this.#query({ kind: "sheets" });
      this.#sheets = sheets;
      fill(this.tabs, sheets.map(sheetTab));
      this.tabs.hidden = !sheets.some(({ name }) => name);
      this.changeControls.hidden = source.kind !== "review";
      if (!sheets.length) return this.#report("The file has no sheet.");
      const start = { ...this.grid.cursor, sheet: Math.min(this.grid.cursor.sheet, sheets.length - 1) };
      const first =
        isFirst && (await this.#query({ kind: "next", from: start, is_backward: false, includes_start: true }));
      await this.#show(first.cursor ?? start, true);
      this.grid.node.classList.remove("stale");
      this.#report(first.count ? `Change 1 of ${formatCount(first.count)}` : "");
    });
  }

  goTo(place) {
    return this.#move(async () => {
      await this.#show(await this.#query({ kind: "place", from: this.grid.cursor, place }));
      this.#report("");
    });
  }

  #query(query) {
    return api.queryGrid(this.#source, query);
  }

  #report(text, isError = false) {
    withProperties(this.status, { textContent: text, title: text }).classList.toggle("error", isError);
  }

  #move(work) {
    const fail = (error) => (this.#report(error.message, true), false);
    return (this.#moves = this.#moves.then(work).then(() => true, fail));
  }

  async #show({ sheet, row, column, only_changed }, isNewFile = false) {
    const { rows, changed_rows, widths } = this.#sheets[sheet];
    const shown = this.grid.cursor;
    if (isNewFile || shown.sheet !== sheet || shown.only_changed !== only_changed) {
      this.#sheets[sheet].widths = widths ?? (await this.#query({ kind: "widths", sheet }));
      this.grid.show(
        { sheet, only_changed, rows: only_changed ? changed_rows : rows },
        this.#sheets[sheet].widths,
        rows,
      );
    }
    this.filter.checked = only_changed;
    selectTab(this.tabs.children[sheet]);
    this.tabs.children[sheet].scrollIntoView({ block: "nearest", inline: "nearest" });
    this.grid.moveTo(row, column, true);
  }

  #next(text, isBackward) {
    this.#move(async () => {
      const query = { kind: "next", from: this.grid.cursor, text, is_backward: isBackward };
      const isNewSearch = text !== null && text !== this.#lastSearch;
      this.#lastSearch = text ?? this.#lastSearch;
      const { count, number, cursor } = await this.#query({ ...query, includes_start: isNewSearch });
      if (!count) return this.#report(text === null ? "No cell changed" : "No match");
      await this.#show(cursor);
      this.#report(`${text === null ? "Change" : "Match"} ${formatCount(number)} of ${formatCount(count)}`);
    });
  }

  #toggleFilter() {
    this.#move(async () => this.#show(await this.#query({ kind: "toggle_filter", from: this.grid.cursor })));
  }

  #openSheet(tab) {
    const sheet = [...this.tabs.children].indexOf(tab);
    this.#move(async () => {
      await this.#show({ ...this.grid.cursor, sheet, row: 0, column: 0 });
      this.#report("");
    });
  }

  #showDetails = coalesced(async () => {
    const at = this.grid.cursor;
    const { rows, changed_rows } = this.#sheets[at.sheet] ?? {};
    if (!(at.only_changed ? changed_rows : rows)) return fill(this.details);
    const { address, notes, aspects } = await this.#query({ kind: "cell", at });
    const aspect = ({ label, old, text }) => {
      const [before, after] = old === null ? [] : oldAndNew(old, text);
      return element(
        "p.aspect",
        element("span.faint", label),
        before ? [before, element("span.arrow", " → "), after] : isolatedText(text),
      );
    };
    fill(
      this.details,
      element("p.place", element("b", address), element("span.faint", notes.join(" · "))),
      aspects.map(aspect),
    );
    this.details.scrollTop = 0;
    this.details.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  });
}

function sheetTab({ name, change, changes, is_hidden }) {
  const note = { added: "new", removed: "removed", changed: changes && formatCount(changes) }[change];
  const tab = element(
    "button",
    isolatedText(name),
    is_hidden && element("span.faint", "hidden"),
    note ? element("span.count", note) : null,
  );
  tab.dataset.change = change;
  return withProperties(tab, { role: "tab" });
}
