// The list of stored runs: what each was asked, on which files, and whether its result was accepted.

import * as api from "./api.js";
import { button, byId, element, fill, isolatedText, safeName, showError, withProperties } from "./dom.js";

const PAGE_RUNS = 50;
const LISTED_INPUTS = 3;
let count = PAGE_RUNS;
let openRunId = null;
let onOpen = null;

function badges({ outcome, outputs, applied, partly_applied, downloads }) {
  const isPartial = downloads.length > 0 && downloads.every(({ left_out }) => left_out.length);
  const all = [
    outcome !== "ok" && ["bad", outcome.replace("_", " ")],
    applied.length > 0 && ["good", partly_applied ? "partly applied" : "applied"],
    downloads.length > 0 && ["good", isPartial ? "downloaded in part" : "downloaded"],
  ].filter(Boolean);
  if (!all.length) all.push(["plain", outputs.length ? "not accepted" : "no files written"]);
  return all.map(([tone, text]) => element(`span.badge.${tone}`, text));
}

function entry(run) {
  const { run_id, created, inputs, request, script_name, first_statement } = run;
  const when = new Date(created);
  const isToday = when.toDateString() === new Date().toDateString();
  const time = when.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "short" });
  const names = inputs.slice(0, LISTED_INPUTS).map((name, index) => [index ? ", " : "", safeName(name)]);
  const more = inputs.length > LISTED_INPUTS && ` and ${inputs.length - LISTED_INPUTS} more`;
  const label = [
    element(
      "span.title",
      request ? isolatedText(request) : [safeName(script_name), " ", element("code", safeName(first_statement))],
    ),
    element(
      "span.bar",
      element("span.faint.inputs", inputs.length ? [names, more] : "no files"),
      badges(run),
      element("span.faint", time),
    ),
  ];
  const control = button("button", label, () => onOpen(run_id));
  return element("li", withProperties(control, { ariaCurrent: run_id === openRunId, tabIndex: -1 }));
}

export async function refresh() {
  const { runs, has_more } = await api.get(`history/${count}`);
  const list = byId("runs");
  const focused = [...list.children].findIndex((item) => item.contains(document.activeElement));
  fill(list, runs.length ? runs.map(entry) : element("li.faint", "No runs yet."));
  // The list is one stop for Tab, and the arrow keys move within it.
  const buttons = [...list.querySelectorAll("button")];
  const stop = buttons[focused] ?? list.querySelector("[aria-current=true]") ?? buttons[0];
  if (stop) stop.tabIndex = 0;
  if (focused >= 0) stop?.focus();
  byId("more-runs").hidden = !has_more;
}

export function markOpen(runId) {
  openRunId = runId;
}

export function start(open) {
  onOpen = open;
  byId("more-runs").onclick = () => {
    count += PAGE_RUNS;
    refresh().catch(showError);
  };
  byId("runs").addEventListener("keydown", (event) => {
    const sibling = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
    const next = sibling && event.target.parentElement[sibling]?.firstChild;
    if (!next) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  });
  addEventListener("history-changed", () => byId("history").hidden || refresh().catch(showError));
}
