// The blast-radius card: what a job read, wrote, reached and used, and how long its stages took.

import { element, safeName } from "./dom.js";

const PEAKS = { memory_mb: ["Memory", "MB"], cpu_seconds: ["CPU", "s"], timeout_seconds: ["Time", "s"] };

/** Replaces the paths in /tmp and /dev/shm by a count. Libraries create many such files, with meaningless names. */
function collapseScratchFiles(paths) {
  const others = paths.filter((path) => !/^\/(tmp|dev\/shm)\//.test(path));
  const count = paths.length - others.length;
  return count ? [...others, `${count} scratch file${count > 1 ? "s" : ""}`] : others;
}

function stages(all) {
  const total = Math.max(...all.map((stage) => stage.start_ms + stage.duration_ms));
  const rows = all.map(({ stage, start_ms, duration_ms }) => {
    const bar = element("i");
    bar.style.marginLeft = `${(100 * start_ms) / total}%`;
    bar.style.width = `${(100 * duration_ms) / total}%`;
    return [element("span", stage), element("span", bar), element("span", `${duration_ms.toFixed(1)} ms`)];
  });
  return element("div.stages", rows);
}

export function blastRadius({ outcome, blast_radius: radius, capabilities, isolation, trace }) {
  const peaks = radius.peaks.filter(({ limit }) => limit in PEAKS);
  const sections = [
    ["Outcome", [outcome.replace("_", " ")]],
    ["Read", collapseScratchFiles(radius.files_read)],
    ["Wrote", collapseScratchFiles(radius.files_written)],
    ["Hosts", radius.hosts_reached],
    ["Capabilities", capabilities.map((each) => `${each.name} ${each.granted ? "granted" : "refused"}`)],
    ["Denials", [`${radius.denials}`]],
    ...peaks.map(({ limit, peak, cap }) => [PEAKS[limit][0], [`${+peak.toPrecision(2)} of ${cap} ${PEAKS[limit][1]}`]]),
    [`Layers (${isolation})`, radius.layers],
  ];
  const list = (items) => (items.length ? items.map((item, index) => [index ? ", " : "", safeName(item)]) : "none");
  const entries = sections.map(([label, items]) => [element("dt", label), element("dd", list(items))]);
  return element("div.card", element("dl", entries), stages(trace));
}
