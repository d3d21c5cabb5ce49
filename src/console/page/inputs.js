// The files for the next job: the inputs of the open run, and those that the user has added since.

import * as api from "./api.js";
import { button, byId, choose, element, fill, formatSize, safeName, showError, withProperties } from "./dom.js";

/** Added files by name. Each has `name`, `size`, `sha256` and `blob`. */
const added = new Map();
/** The content of every file that was added in this tab, by its hash. A run that changes nothing stores no inputs. */
const blobs = new Map();
let run = null;
let settings = null;
/** Files are added one at a time, since each may need a question. */
let adding = Promise.resolve();

const ofRun = () => run?.inputs ?? [];

/** The added files that the open run does not have. */
export const newFiles = () =>
  [...added.values()].filter(
    (file) => !ofRun().some(({ name, sha256 }) => name === file.name && sha256 === file.sha256),
  );

const listed = () => [...ofRun(), ...newFiles()];

function draw() {
  const entry = (file) => {
    const remove = button("button", "×", () => removeFile(file).catch(showError));
    const title = ofRun().includes(file) ? "Start a new conversation without" : "Remove";
    withProperties(remove, { ariaLabel: `${title} ${file.name}`, title: `${title} this file` });
    return withProperties(element("li", safeName(file.name), remove), { title: formatSize(file.size) });
  };
  fill(byId("files"), listed().map(entry));
}

export function setRun(opened) {
  run = opened;
  draw();
}

/** Forgets the added files that the open run has, so that they do not follow the user to other runs. */
export function forgetStored() {
  const kept = new Set(newFiles());
  [...added.values()].filter((file) => !kept.has(file)).forEach(({ name }) => added.delete(name));
}

/** The open run's inputs with their content, except for the one called `without`. */
async function loadRunFiles(without) {
  const files = [];
  for (const [index, { name, size, sha256 }] of ofRun().entries()) {
    if (name === without) continue;
    const missing = () => Promise.reject(new Error(`This run did not keep ${name}. Add the file again.`));
    const blob = blobs.get(sha256) ?? (await api.file(`runs/${run.run_id}/inputs/${index}`).catch(missing));
    files.push({ name, size, sha256, blob });
  }
  return files;
}

export const allFiles = async () => [...(await loadRunFiles()), ...newFiles()];

/** Turns the open run's inputs into added files, so that they stay when the run is closed. */
export async function keepRunFiles(without) {
  for (const file of await loadRunFiles(without)) if (!added.has(file.name)) added.set(file.name, file);
}

export const blobOf = ({ sha256 }) => blobs.get(sha256);

async function removeFile(file) {
  const forget = () => added.get(file.name)?.sha256 === file.sha256 && added.delete(file.name);
  if (ofRun().includes(file)) await settings.startOver(() => keepRunFiles(file.name).then(forget));
  else forget();
  changed();
  byId("picker").focus();
}

function changed(newest) {
  draw();
  settings.onChange(newest);
}

/** Such as "orders (2).csv". */
function unusedName(name) {
  for (let number = 2; ; number++) {
    const candidate = name.replace(/(\.[^.]*)?$/, ` (${number})$1`);
    if (!added.has(candidate) && !ofRun().some((file) => file.name === candidate)) return candidate;
  }
}

/** Adds a file, and asks first if another one has its name. Resolves to the file as it was added, or to null. */
async function place(file) {
  const isOther = (other) => other !== file && other.name === file.name && other.sha256 !== file.sha256;
  const isInRun = ofRun().some(isOther);
  if (isInRun || [...added.values()].some(isOther)) {
    const replace = isInRun ? "Start a new conversation with it" : "Replace it";
    const answer = await choose(
      ["There is already a different file called ", safeName(file.name), "."],
      ["Keep both", replace],
    );
    if (!answer) return null;
    if (added.get(file.name) === file) added.delete(file.name);
    if (answer !== replace) file = { ...file, name: unusedName(file.name) };
    added.set(file.name, file);
    if (answer === replace && isInRun) await settings.startOver(() => keepRunFiles(file.name));
  }
  added.set(file.name, file);
  return file;
}

/** A run that was opened later may have another file with an added file's name. Resolves to false on Cancel. */
export async function settleNames() {
  await adding;
  for (const file of newFiles().filter(({ name }) => ofRun().some((other) => other.name === name))) {
    if (!(await place(file))) return false;
    changed();
  }
  return true;
}

async function addFile(chosen) {
  const others = listed().reduce((sum, { name, size }) => sum + (name === chosen.name ? 0 : size), 0);
  if (others + chosen.size > settings.maxBytes) {
    throw new Error(`With ${chosen.name} the files pass the limit of ${formatSize(settings.maxBytes)}.`);
  }
  // Keep a copy, since a browser refuses to send a file that has been saved again since it was chosen.
  const content = await chosen
    .arrayBuffer()
    .catch(() => Promise.reject(new Error(`${chosen.name} is no readable file.`)));
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  const sha256 = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const blob = new Blob([content]);
  blobs.set(sha256, blob);
  const file = await place({ name: chosen.name, size: blob.size, sha256, blob });
  if (file) changed(file);
}

function addFiles(files) {
  for (const file of files) adding = adding.then(() => addFile(file)).catch(showError);
}

/** `startOver` closes the open run after it has awaited its argument. `onChange` is given the newest file, if any. */
export function start(given) {
  settings = given;
  byId("picker").onchange = ({ target }) => {
    addFiles([...target.files]);
    target.value = "";
  };
  for (const kind of ["dragover", "dragleave", "drop"]) {
    addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", kind === "dragover");
      if (kind === "drop") addFiles([...event.dataTransfer.files]);
    });
  }
}
