// Shows code with its refused lines marked, and what code printed.

import { counted, element, folded, isolatedText, withProperties } from "./dom.js";

/** More output would slow the page. */
export const MAX_OUTPUT_CHARACTERS = 200_000;
const MAX_UNFOLDED_LINES = 8;
const MAX_UNFOLDED_CHARACTERS = 1000;

export const lineNumbers = (code) =>
  code
    .split("\n")
    .map((_, index) => index + 1)
    .join("\n");

export const denialMarks = (denials) =>
  denials
    .filter(({ line }) => line)
    .map(({ line }) => {
      const mark = element("div.mark");
      mark.dataset.line = line;
      mark.style.setProperty("--number", line);
      return mark;
    });

export function codeView(code, denials = []) {
  const text = code.trimEnd();
  const lines = element("div", denialMarks(denials), element("pre.gutter", lineNumbers(text)), element("pre", text));
  return withProperties(element("div.code", lines), { tabIndex: 0 });
}

export const denialList = (denials) =>
  denials.map(({ line, layer, message, hint }) =>
    element(
      "div.callout.bad.denial",
      element("b", line ? `Line ${line} · ${layer}` : layer),
      isolatedText(message),
      element("p", hint),
    ),
  );

/** Output is folded unless it is short, so that it does not push the later steps out of sight. */
export function outputView(text, isStderr = false) {
  if (!text) return null;
  const lines = text.trimEnd().split("\n").length;
  const half = MAX_OUTPUT_CHARACTERS / 2;
  const shown =
    text.length > 2 * half ? `${text.slice(0, half)}\n[… \`anvil show\` has the rest …]\n${text.slice(-half)}` : text;
  const isShort = lines <= MAX_UNFOLDED_LINES && text.length <= MAX_UNFOLDED_CHARACTERS;
  const printed = withProperties(element(isStderr ? "pre.printed.wrapped" : "pre.printed", shown), { tabIndex: 0 });
  return folded(`${isStderr ? "Warnings and errors" : "Output"} · ${counted(lines, "line")}`, printed, isShort);
}
