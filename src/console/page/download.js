// A download button, with a place for its error beside it.

import * as api from "./api.js";
import { button, element, withProperties } from "./dom.js";

/** A second click this soon after a download belongs to a double click. */
const REPEAT_MILLISECONDS = 1000;

/** `fetchFile` resolves to a blob, and to the `download` to record with the run if it is one of the run's outputs. */
export function downloadButton(selector, path, runId, fetchFile) {
  const message = withProperties(element("span.status"), { role: "alert" });
  const report = (text, isError) =>
    withProperties(message, { textContent: text, title: text }).classList.toggle("error", isError);
  let isBusy = false;
  const download = async ({ detail: clicks }) => {
    if (isBusy || clicks > 1) return;
    isBusy = true;
    let isSaved = false;
    report("", false);
    try {
      const { blob, download } = await fetchFile();
      const href = URL.createObjectURL(blob);
      withProperties(element("a"), { href, download: path.split("/").pop() }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      isSaved = true;
      if (download) await api.post(`runs/${runId}/downloads`, download);
      report("Downloaded", false);
      dispatchEvent(new Event("history-changed"));
    } catch (error) {
      report(`${isSaved ? "Downloaded, but not marked in the history" : "Not downloaded"}: ${error.message}`, true);
    }
    setTimeout(() => (isBusy = false), isSaved ? REPEAT_MILLISECONDS : 0);
  };
  return { button: withProperties(button(selector, "Download", download), { ariaLabel: `Download ${path}` }), message };
}
