// The files that a run wrote. A file is shown as an image or in a grid, and never opened as a document.

import * as api from "./api.js";
import { button, element, formatSize, safeName, withProperties } from "./dom.js";
import { downloadButton } from "./download.js";

const IMAGE_TYPES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" };
const TABLE_EXTENSIONS = ["xlsx", "xlsm", "xlsb", "xls", "ods", "csv", "tsv"];
const MAX_IMAGE_BYTES = 20 * 2 ** 20;
/** Any further image gets a "Show" button. */
const IMAGES_AT_ONCE = 6;

const extension = (path) => path.split(".").pop().toLowerCase();

export const isImage = ({ path, size }) => Object.hasOwn(IMAGE_TYPES, extension(path)) && size <= MAX_IMAGE_BYTES;

export const isTable = (path) => TABLE_EXTENSIONS.includes(extension(path));

/** A run's artifacts, each with what is needed to fetch it. */
export const outputsOf = ({ run_id, result }) =>
  result.artifacts.map((artifact, index) => ({ ...artifact, runId: run_id, url: `runs/${run_id}/files/${index}` }));

export function outputDownload(selector, { path, sha256, runId, url }) {
  const fetchFile = async () => ({ blob: await api.file(url), download: { name: path, sha256, left_out: [] } });
  return downloadButton(selector, path, runId, fetchFile);
}

export function image({ path, url }) {
  const node = withProperties(element("img"), { alt: path });
  // Use a data URL. A blob URL has this page's origin, so an SVG opened from one in a new tab could run scripts here.
  const reader = withProperties(new FileReader(), { onload: () => (node.src = reader.result) });
  api.file(url).then(
    (blob) => reader.readAsDataURL(new Blob([blob], { type: `image/${IMAGE_TYPES[extension(path)]}` })),
    (error) => node.replaceWith(element("p.error", error.message)),
  );
  return node;
}

/** A file that `needsReview` can be downloaded only from its review. `open` shows a file in a tab of its own. */
export function outputList(outputs, needsReview, open) {
  let images = 0;
  const entry = (output) => {
    const name = element("h3", safeName(output.path), " ", element("span.faint", formatSize(output.size)));
    const header = element("header.bar", name, output.unfinished && element("span.badge.bad", "unfinished"));
    const node = element("li.output", header);
    if (needsReview(output)) {
      header.append(button("button.end", "Review", () => open(output)));
      return node;
    }
    const download = outputDownload("button", output);
    const show = button("button", "Show", () =>
      isImage(output) ? (show.remove(), node.append(image(output))) : open(output),
    );
    header.append(element("div.bar.end", download.message, show, download.button));
    if (isImage(output) && images++ < IMAGES_AT_ONCE) show.click();
    return node;
  };
  return element("ul.stack", outputs.map(entry));
}
