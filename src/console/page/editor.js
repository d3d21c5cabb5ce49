// The code pane: line numbers, and a mark on each refused line.

import { byId, element, isolatedText } from "./dom.js";

const LINE_PIXELS = 20;
const code = byId("code");

function refresh() {
  byId("gutter").textContent = code.value.split("\n").map((_, index) => index + 1).join("\n");
  markDenials([]);
}

code.addEventListener("input", refresh);
code.addEventListener("scroll", () => (byId("backdrop").style.translate = `0 ${-code.scrollTop}px`));
refresh();

export function setCode(text) {
  code.value = text;
  code.scrollTop = 0;
  refresh();
}

export function markDenials(denials) {
  const lines = denials.map((denial) => denial.line).filter(Boolean);
  const marks = lines.map((line) => {
    const mark = element("div.mark");
    mark.dataset.line = line;
    mark.style.top = `${(line - 1) * LINE_PIXELS}px`;
    return mark;
  });
  byId("marks").replaceChildren(...marks);
  byId("denials").replaceChildren(...denials.map(describe));
  if (lines.length) code.scrollTop = (lines[0] - 3) * LINE_PIXELS;
}

function describe({ line, layer, message, hint }) {
  const label = element("b", line ? `Line ${line} · ${layer}` : layer);
  return element("div.callout.bad", label, isolatedText(message), element("p.faint", hint));
}
