// The artifacts pane. A file is shown as an image, a grid or text, and never opened as a document.

import * as api from "./api.js";
import { button, element, formatSize, safeName, showError } from "./dom.js";
import { grid } from "./grid.js";

const IMAGE_TYPES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" };
const MAX_IMAGE_BYTES = 20 * 2 ** 20;
/** Any further artifact gets a "Show" button in place of a preview. */
const PREVIEWED_AT_ONCE = 6;

export function downloadButton(selector, runId, index, path) {
  const download = async () => {
    const href = URL.createObjectURL(await api.file(runId, index));
    Object.assign(element("a"), { href, download: path.split("/").pop() }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return Object.assign(button(selector, "Download", () => download().catch(showError)), { ariaLabel: `Download ${path}` });
}

/** An artifact's entry. If it `needsReview`, its download button is in its review and not here. */
export function artifact(runId, index, { path, size: bytes }, needsReview) {
  const action = needsReview ? element("span.badge.warn", "review below") : downloadButton("button", runId, index, path);
  const body = element("div");
  const show = async () => body.replaceChildren(...(await contents(runId, index, path, bytes)));
  const tryToShow = () => show().catch((error) => body.replaceChildren(element("p.faint", error.message)));
  if (index < PREVIEWED_AT_ONCE) tryToShow();
  else body.append(button("button", "Show", tryToShow));
  const header = element("header", element("h3", safeName(path), " ", element("span.faint", formatSize(bytes))), action);
  return element("div.artifact", header, body);
}

async function contents(runId, index, path, bytes) {
  const extension = path.split(".").pop().toLowerCase();
  if (Object.hasOwn(IMAGE_TYPES, extension) && bytes <= MAX_IMAGE_BYTES) {
    // Use a data URL. A blob URL has this page's origin, so an SVG opened from one in a new tab could run scripts here.
    const reader = new FileReader();
    reader.readAsDataURL(new Blob([await api.file(runId, index)], { type: `image/${IMAGE_TYPES[extension]}` }));
    await new Promise((loaded) => (reader.onloadend = loaded));
    return [Object.assign(element("img"), { src: reader.result, alt: path })];
  }
  const { error, lines, grids } = await api.get(`runs/${runId}/previews/${index}`);
  return [element("p.faint", error), element("pre", lines.join("\n")), ...grids.map(grid)];
}
