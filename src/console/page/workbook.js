// The workbook side: a tab for each file, and for a run's other outputs, its script and its blast radius.

import * as api from "./api.js";
import { blastRadius } from "./blast_radius.js";
import { codeView } from "./code.js";
import { editCode } from "./composer.js";
import { button, byId, element, fill, isolatedText, safeName, withProperties } from "./dom.js";
import { downloadButton } from "./download.js";
import { blobOf } from "./inputs.js";
import { isImage, isTable, outputDownload, outputList, outputsOf } from "./outputs.js";
import { Review } from "./review.js";
import { SheetView } from "./sheet_view.js";
import { tabList } from "./tabs.js";

/** Of the new tables, and of the unchanged inputs, this many get a tab at once. */
const MAX_FILE_TABS = 6;
const list = byId("tabs");
/** By key. A panel is built when its tab is first selected, since a grid costs an inspector. */
const tabs = new Map();
let lastId = 0;
let shownRun = null;

tabList(list, (tab) => {
  tab.scrollIntoView({ block: "nearest", inline: "nearest" });
  const entry = [...tabs.values()].find((each) => each.tab === tab);
  entry.build?.(entry.panel);
  entry.build = null;
});

function addTab(key, label, build) {
  if (tabs.has(key)) return tabs.get(key).tab;
  const panel = withProperties(element("div.panel"), { id: `panel-${++lastId}`, role: "tabpanel", hidden: true });
  const tab = withProperties(element("button", label), { role: "tab", id: `tab-${lastId}`, tabIndex: -1 });
  tab.setAttribute("aria-controls", panel.id);
  panel.setAttribute("aria-labelledby", tab.id);
  tabs.set(key, { tab, panel, build });
  list.append(tab);
  byId("panels").append(panel);
  byId("welcome").hidden = true;
  return tab;
}

function removeTabs(isRemoved) {
  for (const [key, { tab, panel }] of [...tabs].filter(([key]) => isRemoved(key))) {
    [tab, panel].forEach((node) => node.remove());
    tabs.delete(key);
  }
  byId("welcome").hidden = tabs.size > 0;
}

function addFileTab(key, name, note, source, actions = () => null) {
  return addTab(key, [safeName(name), element("span.count", note)], (panel) => {
    const view = new SheetView(actions());
    fill(panel, view.node).addEventListener("keydown", (event) => view.onKey(event));
    view.open(source);
  });
}

function addOutputTab(output) {
  const actions = () => {
    const { message, button: download } = outputDownload("button.primary", output);
    return element("div.bar.actions", message, download);
  };
  const source = { kind: "output", run_id: output.runId, name: output.path };
  return addFileTab(`output ${output.path}`, output.path, output.unfinished ? "unfinished" : "new", source, actions);
}

const uploadSource = (file) => ({
  kind: "upload",
  name: file.name,
  sha256: file.sha256,
  blob: blobOf(file) ?? file.blob,
});

function addScriptTab({ run_id, code, turns, inputs }) {
  addTab("script", "Script", (panel) => {
    const download = downloadButton("button", "script.py", run_id, async () => ({ blob: new Blob([code]) }));
    const hint = turns.length ? "The steps that were kept, as one script. " : "";
    const actions = element(
      "div.bar.end",
      download.message,
      button("button", "Edit and run", () => editCode(code)),
      download.button,
    );
    const names = inputs.length === 1 ? safeName(inputs[0].name) : inputs.length > 0 && "FILE...";
    const usage = element("p", hint, "To run it again: ", element("code", "anvil run script.py ", names));
    fill(
      panel,
      element(
        "div.page",
        element("header.bar", usage, actions),
        code.trim() ? codeView(code) : element("p.faint", "No code was kept."),
      ),
    );
  });
}

function addRunTabs(run, { files, splits }) {
  const outputs = outputsOf(run);
  const reviewed = new Set(files.map(({ file }) => file.name));
  for (const each of files.toSorted((one, other) => isTable(other.file.name) - isTable(one.file.name))) {
    const isUnfinished = outputs.some(({ path, unfinished }) => path === each.file.name && unfinished);
    addTab(`output ${each.file.name}`, [safeName(each.file.name), element("span.count.changed", "review")], (panel) => {
      const review = new Review(run.run_id, each, isUnfinished);
      fill(panel, review.node);
      review.start();
    });
  }
  const others = outputs.filter(({ path }) => !reviewed.has(path));
  const addList = () =>
    addTab("outputs", ["Output files", element("span.count", outputs.length)], (panel) => {
      const lines = splits.map(([line, isWarning]) => element(isWarning ? "p.callout.warn" : "p", isolatedText(line)));
      const open = (output) => withFocus(addOutputTab(output)).click();
      fill(
        panel,
        element(
          "div.page",
          lines,
          outputList(outputs, ({ path }) => reviewed.has(path), open),
        ),
      );
    });
  const addInputs = () => {
    const originals = new Set(files.map(({ original }) => original));
    // The store keeps no copy of the inputs of code that changed nothing.
    const isAtHand = (input) => blobOf(input) || outputs.length || run.turns.length;
    for (const input of run.inputs
      .filter((each) => !originals.has(each.name) && isTable(each.name) && isAtHand(each))
      .slice(0, MAX_FILE_TABS)) {
      const source = blobOf(input) ? uploadSource(input) : { kind: "input", run_id: run.run_id, name: input.name };
      addFileTab(`input ${input.name}`, input.name, "original", source);
    }
  };
  // The first tab is the one that opens.
  if (splits.length) addList();
  others
    .filter(({ path }) => isTable(path))
    .slice(0, MAX_FILE_TABS)
    .forEach(addOutputTab);
  if (others.length && (others.some(isImage) || !run.turns.at(-1)?.answer)) addList();
  addInputs();
  if (others.length) addList();
  addScriptTab(run);
  addTab("blast radius", "Blast radius", (panel) => fill(panel, element("div.page", blastRadius(run.result))));
}

const withFocus = (tab) => (tab.focus(), tab);

/** Shows a run's files, or none if `run` is null. */
export async function showRun(run) {
  shownRun = run;
  removeTabs(() => true);
  if (!run) return;
  const showMessage = (content) =>
    addTab("message", "Review", (panel) => fill(panel, element("div.page", content))).click();
  showMessage(element("p.faint", "Loading the review…"));
  const review = await api
    .post(`runs/${run.run_id}/review`, { left_out: [], as_written: false })
    .catch((error) => ({ error }));
  if (shownRun !== run) return;
  removeTabs(() => true);
  if (review.error) {
    showMessage([element("p.callout.bad", review.error.message), button("button", "Try again", () => showRun(run))]);
    return addScriptTab(run);
  }
  addRunTabs(run, review);
  list.firstChild.click();
}

/** Gives each file that is in no run yet a tab, and opens that of `newest`. */
export function showAdded(files, newest) {
  const keyOf = ({ name, sha256 }) => `added ${sha256} ${name}`;
  removeTabs((key) => key.startsWith("added ") && !files.some((file) => keyOf(file) === key));
  for (const file of files) addFileTab(keyOf(file), file.name, "original", uploadSource(file));
  const wanted = newest && isTable(newest.name) && tabs.get(keyOf(newest))?.tab;
  (wanted || list.querySelector("[aria-selected=true]") || list.firstChild)?.click();
}
