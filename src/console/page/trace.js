// The trace pane and the blast-radius card.

import { byId, element, isolated, name } from "./dom.js";

/** More would slow the page. The run's record has it all. */
const MAX_OUTPUT_CHARACTERS = 200_000;
const PEAKS = { memory_mb: ["Memory", "MB"], cpu_seconds: ["CPU", "s"], timeout_seconds: ["Time", "s"] };
const trace = byId("trace");
let room = MAX_OUTPUT_CHARACTERS;

export function setOutcome(text, tone = "warn") {
  Object.assign(byId("outcome"), { textContent: text, className: text ? `badge ${tone}` : "badge" });
}

export function clear() {
  trace.replaceChildren();
  byId("card").hidden = true;
  room = MAX_OUTPUT_CHARACTERS;
}

export function add(...parts) {
  const isAtEnd = trace.scrollHeight - trace.scrollTop - trace.clientHeight < 30;
  trace.append(...parts);
  if (isAtEnd) trace.scrollTop = trace.scrollHeight;
}

export const note = (text, spec = "p.faint") => add(element(spec, isolated(text)));

export function output(stream, text) {
  if (!text || room < 0) return;
  if (!trace.lastChild?.classList.contains(stream)) add(element(`pre.${stream}`));
  trace.lastChild.append(text.slice(0, room));
  trace.scrollTop = trace.scrollHeight;
  room -= text.length;
  if (room < 0) note("There is more output: `anvil show last` has it.");
}

export function printed(result) {
  output("stdout", result.stdout);
  output("stderr", result.stderr);
  if (result.reason && !result.denials.some((denial) => denial.message === result.reason)) {
    note(result.reason, "p.callout.bad");
  }
}

export function conclude(result) {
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

/** Libraries make many, and their names say nothing. */
function withoutScratch(paths) {
  const others = paths.filter((path) => !/^\/(tmp|dev\/shm)\//.test(path));
  const count = paths.length - others.length;
  return count ? [...others, `${count} scratch file${count > 1 ? "s" : ""}`] : others;
}

function card({ blast_radius: radius, capabilities, isolation }) {
  const peaks = radius.peaks.filter(({ limit }) => limit in PEAKS);
  const facts = [
    ["Read", withoutScratch(radius.files_read)],
    ["Wrote", withoutScratch(radius.files_written)],
    ["Hosts", radius.hosts_reached],
    ["Capabilities", capabilities.map((each) => `${each.name} ${each.granted ? "granted" : "refused"}`)],
    ["Denials", [`${radius.denials}`]],
    ...peaks.map(({ limit, peak, cap }) => [PEAKS[limit][0], [`${+peak.toPrecision(2)} of ${cap} ${PEAKS[limit][1]}`]]),
    [`Layers (${isolation})`, radius.layers],
  ];
  const list = (items) => (items.length ? items.flatMap((item, index) => [index ? ", " : "", name(item)]) : "none");
  const entries = facts.map(([label, items]) => element("div", element("dt", label), element("dd", list(items))));
  byId("card").replaceChildren(element("h2", "Blast radius"), element("dl", entries));
  byId("card").hidden = false;
}
