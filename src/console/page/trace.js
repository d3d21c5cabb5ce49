// The trace pane and the blast-radius card.

import { byId, element, isolatedText, safeName } from "./dom.js";

/** More output would slow the page. The stored run has all of it. */
const MAX_OUTPUT_CHARACTERS = 200_000;
const PEAKS = { memory_mb: ["Memory", "MB"], cpu_seconds: ["CPU", "s"], timeout_seconds: ["Time", "s"] };
const trace = byId("trace");
let remainingCharacters = MAX_OUTPUT_CHARACTERS;

export function setOutcome(text, tone = "warn") {
  Object.assign(byId("outcome"), { textContent: text, className: text ? `badge ${tone}` : "badge" });
}

export function clear() {
  trace.replaceChildren();
  byId("card").hidden = true;
  remainingCharacters = MAX_OUTPUT_CHARACTERS;
}

export function add(...parts) {
  const isAtEnd = trace.scrollHeight - trace.scrollTop - trace.clientHeight < 30;
  trace.append(...parts);
  if (isAtEnd) trace.scrollTop = trace.scrollHeight;
}

export const note = (text, selector = "p.faint") => add(element(selector, isolatedText(text)));

export function output(stream, text) {
  if (!text || remainingCharacters < 0) return;
  if (!trace.lastChild?.classList.contains(stream)) add(element(`pre.${stream}`));
  trace.lastChild.append(text.slice(0, remainingCharacters));
  trace.scrollTop = trace.scrollHeight;
  remainingCharacters -= text.length;
  if (remainingCharacters < 0) note("There is more output: `anvil show last` has it.");
}

export function showOutput(result) {
  output("stdout", result.stdout);
  output("stderr", result.stderr);
  // A blocked run's reason is one of its denials, which are shown on their own.
  if (result.reason && !(result.outcome === "blocked" && result.denials.length)) {
    note(result.reason, "p.callout.bad");
  }
}

export function showSummary(result) {
  result.notices.forEach((notice) => note(notice, "p.callout.warn"));
  result.left_out.forEach(({ path, reason }) => note(`left out ${path}: ${reason}`, "p.callout.warn"));
  result.deleted.forEach((path) => note(`the code deleted its copy of ${path}`));
  add(stages(result.trace));
  setOutcome(result.outcome.replace("_", " "), result.outcome === "ok" ? "good" : "bad");
  card(result);
}

function stages(all) {
  const total = Math.max(...all.map((stage) => stage.start_ms + stage.duration_ms));
  const rows = all.map(({ stage, start_ms, duration_ms }) => {
    const bar = element("i");
    bar.style.marginLeft = `${(100 * start_ms) / total}%`;
    bar.style.width = `${(100 * duration_ms) / total}%`;
    return [element("span", stage), element("span", bar), element("span", `${duration_ms.toFixed(1)} ms`)];
  });
  return element("div.stages", rows.flat());
}

/** Replaces the paths in /tmp and /dev/shm by a count. Libraries create many such files, with meaningless names. */
function collapseScratchFiles(paths) {
  const others = paths.filter((path) => !/^\/(tmp|dev\/shm)\//.test(path));
  const count = paths.length - others.length;
  return count ? [...others, `${count} scratch file${count > 1 ? "s" : ""}`] : others;
}

function card({ blast_radius: radius, capabilities, isolation }) {
  const peaks = radius.peaks.filter(({ limit }) => limit in PEAKS);
  const sections = [
    ["Read", collapseScratchFiles(radius.files_read)],
    ["Wrote", collapseScratchFiles(radius.files_written)],
    ["Hosts", radius.hosts_reached],
    ["Capabilities", capabilities.map((each) => `${each.name} ${each.granted ? "granted" : "refused"}`)],
    ["Denials", [`${radius.denials}`]],
    ...peaks.map(({ limit, peak, cap }) => [PEAKS[limit][0], [`${+peak.toPrecision(2)} of ${cap} ${PEAKS[limit][1]}`]]),
    [`Layers (${isolation})`, radius.layers],
  ];
  const list = (items) => (items.length ? items.flatMap((item, index) => [index ? ", " : "", safeName(item)]) : "none");
  const entries = sections.map(([label, items]) => element("div", element("dt", label), element("dd", list(items))));
  byId("card").replaceChildren(element("h2", "Blast radius"), element("dl", entries));
  byId("card").hidden = false;
}
