// One file's diff: the warnings and the results, then the grids, and only then the download.

import { element, isolatedText } from "./dom.js";
import { grid } from "./grid.js";

export function review({ title, verdict, results, warnings, notes, grids, footnotes }, download) {
  const seen = Object.assign(element("input"), { type: "checkbox", onchange: () => (download.disabled = !seen.checked) });
  download.disabled = true;
  return element(
    "section.review",
    element("header", element("h3", isolatedText(title)), element("span.verdict", verdict)),
    warnings.map(({ kind, message }) => element("p.callout.warn", element("b", kind.replaceAll("_", " ")), message)),
    results.map((line) => element("p", isolatedText(line))),
    notes.map((note) => element("p", note)),
    grids.map(grid),
    footnotes.map((note) => element("p.faint", note)),
    element("div.bar", element("label", seen, "I have reviewed these changes"), download),
  );
}
