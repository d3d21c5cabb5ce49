// The request and the code that the user is writing. Both are kept in the tab's storage, so a reload loses neither.

import { denialMarks, lineNumbers } from "./code.js";
import { byId, choose, fill } from "./dom.js";
import { isSelected, tabList } from "./tabs.js";

const LINE_PIXELS = 20;
const [request, code] = [byId("request"), byId("code")];
let canAsk = false;
let isBusy = false;

function remember(key, text) {
  try {
    sessionStorage[key] = text;
  } catch {
    // The storage holds a few megabytes. A longer draft still stays on the page.
  }
}

const isAsking = () => isSelected(byId("ask-tab"));

function refresh() {
  remember("request", request.value);
  remember("code", code.value);
  byId("gutter").textContent = lineNumbers(code.value);
  byId("send").textContent = isAsking() ? "Ask" : "Run";
  // Setting `disabled` would take the keyboard focus away from the button.
  byId("send").ariaDisabled = isBusy || (isAsking() && !canAsk);
  byId("stop").hidden = !isBusy;
  document.body.classList.toggle("coding", !isAsking());
}

export function setBusy(busy) {
  isBusy = busy;
  if (!busy && document.activeElement === byId("stop")) focus();
  refresh();
}

export const focus = () => (isAsking() ? request : code).focus();

export const setPrompt = (text) => (request.placeholder = text);

/** Empties the request's box. The text is kept until `finishRequest`, in case the page is reloaded meanwhile. */
export function takeRequest(text) {
  remember("sentRequest", text);
  if (request.value === text) request.value = "";
  refresh();
}

export const finishRequest = () => sessionStorage.removeItem("sentRequest");

/** Puts a request back into its box, before anything that the user has typed since. */
export function restoreRequest(text) {
  request.value = request.value.includes(text) ? request.value : [text, request.value].filter(Boolean).join("\n");
  finishRequest();
  refresh();
}

export async function editCode(text) {
  const isDraft = code.value.trim() && code.value !== text;
  if (isDraft && !(await choose("The editor already has other code.", ["Replace it"]))) return;
  code.value = text;
  fill(byId("marks"));
  byId("code-tab").click();
  code.focus();
}

/** Marks the refused lines, provided that the editor still has the code that ran. */
export function markDenials(ranCode, denials) {
  const marks = code.value === ranCode ? denialMarks(denials) : [];
  fill(byId("marks"), marks);
  if (marks.length) code.scrollTop = (marks[0].dataset.line - 3) * LINE_PIXELS;
}

export function start({ model, model_problem }, { ask, run }) {
  canAsk = !!model;
  byId("model").textContent = model
    ? "Your request, the start of each file (values, formulas, tables and names), what the code prints and the " +
      `review's summary go to ${model}.`
    : `Asking is off, since ${model_problem}. Then start the console again. You can still paste code.`;
  tabList(byId("modes"), (tab) => (remember("mode", tab.id), refresh()));
  byId(sessionStorage.mode ?? (model ? "ask-tab" : "code-tab")).click();
  byId("send").onclick = () => {
    const text = (isAsking() ? request : code).value;
    if (byId("send").ariaDisabled === "true") return;
    if (!text.trim()) return focus();
    (isAsking() ? ask : run)(text);
  };
}

request.value = sessionStorage.request ?? "";
code.value = sessionStorage.code ?? "";
if (sessionStorage.sentRequest) restoreRequest(sessionStorage.sentRequest);
for (const field of [request, code]) {
  field.addEventListener("input", refresh);
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("send").click();
  });
}
code.addEventListener("input", () => fill(byId("marks")));
code.addEventListener("scroll", () => (byId("backdrop").style.translate = `0 ${-code.scrollTop}px`));
