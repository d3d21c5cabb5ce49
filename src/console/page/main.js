// Starts jobs, and keeps the conversation, the files and the workbook on the same run.

import * as api from "./api.js";
import * as composer from "./composer.js";
import { all, byId, showError } from "./dom.js";
import "./escapes.js";
import * as history from "./history.js";
import * as inputs from "./inputs.js";
import { selectTab, tabList } from "./tabs.js";
import * as thread from "./thread.js";
import * as workbook from "./workbook.js";

/** The run that is shown, and that the next request builds on. */
let openRun = null;
/** The AbortController of the job in progress, if any. */
let activeJob = null;
/** Counts the calls of `open`, so that a slow answer cannot replace a later one. */
let openings = 0;

/** Shows a stored run, or an empty conversation if `runId` is null. It leaves the drafts alone. */
async function open(runId) {
  const opening = ++openings;
  const run = runId && (await api.get(`runs/${runId}`));
  if (opening !== openings) return;
  openRun = run;
  sessionStorage.run = runId ?? "";
  history.markOpen(runId);
  inputs.setRun(run);
  selectTab(byId("thread-tab"));
  thread.show(run, (index) => whenIdle(() => takeBack(index)));
  const isAsked = run?.turns.at(-1)?.ending === "question";
  composer.setPrompt(
    isAsked ? "Type your answer" : canFollow(run) ? "Ask for a further change" : "For example: remove the empty rows",
  );
  // A large review takes a while to load, and the conversation need not wait for it.
  workbook.showRun(run).then(() => workbook.showAdded(inputs.newFiles()));
}

/** Code that failed or changed nothing leaves no result to build on, so a request then starts from the files. */
const canFollow = (run) => !!run && (run.turns.length > 0 || (run.outcome === "ok" && run.outputs.length > 0));

/** Runs `work`, unless a job is in progress: that job's result would replace whatever `work` opens. */
async function whenIdle(work) {
  showError(activeJob && new Error("A job is still running. Wait for it, or stop it."));
  if (!activeJob) await work().catch(showError);
}

/** Goes back to before a turn. The turn's run stays in the history, and its request returns to the box. */
async function takeBack(index) {
  const { follows, request } = openRun.turns[index];
  await inputs.keepRunFiles();
  await open(follows);
  inputs.forgetStored();
  composer.restoreRequest(request);
  byId("ask-tab").click();
  composer.focus();
}

/** Runs a job and opens the run that it stores. Resolves to whether there is one. */
async function runJob(job, files) {
  activeJob = new AbortController();
  composer.setBusy(true);
  selectTab(byId("thread-tab"));
  const live = new thread.LiveTurn(job.request);
  const capabilities = all("[name=capability]:checked").map((input) => input.value);
  let runId = null;
  try {
    for await (const event of api.submit({ ...job, capabilities }, files, activeJob.signal)) {
      live.handle(event);
      if (event.event === "stored") runId = event.run_id;
    }
    if (!runId) throw new Error("The job ended without a result.");
    await open(runId);
    inputs.forgetStored();
  } catch (error) {
    live.fail(...(activeJob.signal.aborted ? ["Stopped"] : ["Failed", error.message]));
  }
  activeJob = null;
  composer.setBusy(false);
  return !!runId;
}

/** Collects the files for a job. The controls are busy meanwhile, so a second Ctrl+Enter starts no second job. */
async function prepare(collect) {
  composer.setBusy(true);
  try {
    return (await inputs.settleNames()) && (await collect());
  } finally {
    composer.setBusy(false);
  }
}

async function ask(request) {
  const files = await prepare(() => (canFollow(openRun) ? inputs.newFiles() : inputs.allFiles()));
  if (!files) return;
  composer.takeRequest(request);
  const isStored = await runJob({ kind: "ask", request, follows: canFollow(openRun) ? openRun.run_id : null }, files);
  if (isStored) composer.finishRequest();
  else composer.restoreRequest(request);
}

async function runCode(code) {
  const files = await prepare(inputs.allFiles);
  if (!files) return;
  composer.markDenials(code, []);
  if (await runJob({ kind: "run", code }, files)) composer.markDenials(code, openRun?.result.denials ?? []);
}

function showIsolation({ isolation, rejected, notices }) {
  const tone = { full: "good", "rlimit-only": "bad" }[isolation] ?? "warn";
  const title = [...rejected.map((level) => `${level.isolation}: ${level.reason}`), ...notices].join("\n");
  Object.assign(byId("isolation"), {
    textContent: `isolation: ${isolation}`,
    className: `badge ${tone}`,
    title,
    hidden: false,
  });
}

async function start() {
  tabList(byId("side-tabs"), (tab) =>
    tab.id === "history-tab" ? history.refresh().catch(showError) : thread.scrollToEnd(),
  );
  selectTab(byId("thread-tab"));
  const status = await api.get("status");
  composer.start(status, {
    ask: (request) => whenIdle(() => ask(request)),
    run: (code) => whenIdle(() => runCode(code)),
  });
  inputs.start({
    maxBytes: status.max_upload_bytes,
    startOver: (keepFiles) => whenIdle(() => keepFiles().then(() => open(null))),
    onChange: (newest) => workbook.showAdded(inputs.newFiles(), newest),
  });
  history.start((runId) => whenIdle(() => open(runId).then(composer.focus)));
  byId("new").onclick = () => whenIdle(() => open(null).then(composer.focus));
  byId("stop").onclick = () => activeJob?.abort();
  // The run that was open before a reload may have been purged since.
  await open(sessionStorage.run || null).catch(() => open(null));
  showIsolation(status.daemon);
}

start().catch(showError);
