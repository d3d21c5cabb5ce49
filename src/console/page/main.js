// Connects the controls to the server, and its answers to the panes.

import * as api from "./api.js";
import { artifact, downloadButton } from "./artifacts.js";
import { button, byId, element, formatSize, isolatedText, safeName, showError } from "./dom.js";
import { markDenials, setCode } from "./editor.js";
import { review } from "./review.js";
import * as trace from "./trace.js";

/** The chosen files, by name. They are uploaded only when a job is submitted. */
const files = new Map();
let status = null;
/** The AbortController of the work in progress, if any. */
let activeJob = null;

const all = (selector) => [...document.querySelectorAll(selector)];
const values = (selector) => all(selector).map((input) => input.value);

async function addFiles(added) {
  for (const file of added) {
    const others = [...files].reduce((sum, [other, { size }]) => sum + (other === file.name ? 0 : size), 0);
    if (others + file.size > status?.max_upload_bytes) {
      throw new Error(`With ${file.name} the files pass the limit of ${formatSize(status.max_upload_bytes)}.`);
    }
    // Keep a copy, since a browser refuses to send a file that has been saved again since it was chosen.
    const content = await file.arrayBuffer().catch(() => Promise.reject(new Error(`${file.name} is no readable file.`)));
    files.set(file.name, new Blob([content]));
    listFiles();
  }
}

function listFiles() {
  const entries = [...files].map(([path, content]) => {
    const remove = button("button", "×", () => files.delete(path) && listFiles());
    remove.ariaLabel = `Remove ${path}`;
    return element("li", safeName(path), element("span.faint", formatSize(content.size)), remove);
  });
  byId("files").replaceChildren(...entries);
}

/** Clears the panes and runs `work`. Does nothing if other work is in progress, so only one thing writes to them. */
async function runExclusively(work) {
  if (activeJob) return;
  activeJob = new AbortController();
  const setBusy = (isBusy) => {
    byId("stop").hidden = !isBusy;
    // Setting `disabled` would take the keyboard focus away from the control.
    all("#run, #ask, [name=escape]").forEach((control) => (control.ariaDisabled = isBusy));
  };
  setBusy(true);
  showError(null);
  trace.clear();
  trace.setOutcome("working…");
  markDenials([]);
  ["artifacts", "reviews"].forEach((id) => byId(id).replaceChildren());
  try {
    await work(activeJob.signal);
  } catch (error) {
    trace.setOutcome(activeJob.signal.aborted ? "stopped" : "failed", "bad");
    if (!activeJob.signal.aborted) showError(error);
  }
  activeJob = null;
  setBusy(false);
  await listRuns().catch(showError);
}

const start = (job, sent = files) =>
  runExclusively(async (signal) => {
    const capabilities = values("[name=capability]:checked");
    for await (const event of api.submit({ ...job, capabilities }, sent, signal)) await handle(event, job);
  });

async function handle(event, job) {
  switch (event.event) {
    case "output":
      return trace.output(event.stream, event.text);
    case "note":
      return trace.note(event.text);
    case "sending":
      return trace.note(`Sending to ${event.to}: ${event.parts.join("; ")}.`);
    case "code":
      if (event.step) trace.add(element("h3", `Step ${event.step}`));
      return setCode(event.code);
    case "ran":
      trace.showOutput(event.result);
      event.result.denials.forEach(({ message }) => trace.note(message, "p.callout.bad"));
      return markDenials(event.result.denials);
    case "escape":
      return showEscape(event);
    case "kept": {
      const run = await api.get(`runs/${event.run_id}`);
      if (job.kind === "run") trace.showOutput({ ...run.result, stdout: "", stderr: "" });
      return showRun(run);
    }
    case "error":
      throw new Error(event.text);
  }
}

function showEscape({ got_out, result }) {
  const layer = result.denials.find((denial) => denial.layer !== "capability")?.layer;
  const held = `${layer ? `Stopped by the ${layer}` : "It failed"}. The decoy is untouched.`;
  trace.showOutput(result);
  trace.note(got_out ? "It got out: the decoy was reached." : held, `p.callout.verdict.${got_out ? "bad" : "good"}`);
  trace.showSummary(result);
  markDenials(result.denials);
}

function showRun({ code, has_several_steps, result, splits, reviews }) {
  const { run_id, artifacts } = result;
  // Setting the same text again would lose the editor's undo history.
  if (byId("code").value !== code) setCode(code);
  // A denial's line number counts from the start of the last step, so it is wrong for the code of several steps.
  markDenials(has_several_steps ? result.denials.map((each) => ({ ...each, line: null })) : result.denials);
  const reviewed = new Set(reviews.map((each) => each.output));
  byId("artifacts").append(...artifacts.map((each, index) => artifact(run_id, index, each, reviewed.has(each.path))));
  byId("reviews").append(...splits.map((line) => element("p", isolatedText(line))));
  for (const each of reviews) {
    const index = artifacts.findIndex(({ path }) => path === each.output);
    byId("reviews").append(review(each, downloadButton("button.primary", run_id, index, each.output)));
  }
  trace.showSummary(result);
}

const reopen = (runId) =>
  runExclusively(async () => {
    const run = await api.get(`runs/${runId}`);
    trace.showOutput(run.result);
    showRun(run);
  });

async function listRuns() {
  const entries = (await api.get("runs")).map(({ run_id, created, outcome, inputs, outputs, script_name }) => {
    const when = new Date(created);
    const isToday = when.toDateString() === new Date().toDateString();
    const time = when.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "short" });
    const badge = element(`span.badge.${outcome === "ok" ? "good" : "bad"}`, outcome.replace("_", " "));
    const label = [safeName(inputs[0] ?? outputs[0] ?? script_name), badge, element("span.faint", time)];
    return element("li", button("button", label, () => reopen(run_id)));
  });
  byId("runs").replaceChildren(...(entries.length ? entries : [element("li.faint", "None yet.")]));
}

async function load() {
  status = await api.get("status");
  const { isolation, rejected, notices } = status.daemon;
  const tone = { full: "good", "rlimit-only": "bad" }[isolation] ?? "warn";
  const title = [...rejected.map((level) => `${level.isolation}: ${level.reason}`), ...notices].join("\n");
  Object.assign(byId("rung"), { textContent: `isolation: ${isolation}`, className: `badge ${tone}`, title, hidden: false });
  byId("ask").disabled = !status.model;
  byId("model").textContent = status.model
    ? `Your request, each sheet's first rows and what the code prints go to ${status.model}.`
    : `Asking is off, since ${status.model_problem}. Then start the console again.`;
  await listRuns();
}

byId("run").onclick = () => start({ kind: "run", code: byId("code").value });
byId("ask").onclick = () => start({ kind: "ask", request: byId("request").value });
byId("stop").onclick = () => activeJob?.abort();
for (const control of all("[name=escape]")) {
  const skip = () => values("[name=layer]:not(:checked)");
  control.onclick = () => start({ kind: "escape", name: control.value, skip: skip() }, new Map());
}
for (const [field, action] of [["code", "run"], ["request", "ask"]]) {
  byId(field).addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId(action).click();
  });
}
byId("picker").onchange = ({ target }) => {
  addFiles([...target.files]).catch(showError);
  target.value = "";
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") addFiles([...event.dataTransfer.files]).catch(showError);
  });
}
load().catch(showError);
