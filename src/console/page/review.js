// One changed file: its summary, then its grid, and only then the download. All three follow the ticked groups.

import * as api from "./api.js";
import { button, checkbox, coalesced, element, fill, isolatedText, withProperties } from "./dom.js";
import { downloadButton } from "./download.js";
import { SheetView } from "./sheet_view.js";
import { summary } from "./summary.js";

export class Review {
  #leftOut = new Set();
  #isAsWritten = false;
  /** The review on screen, and the groups that it leaves out. Null while it does not match the ticks. */
  #shown = null;

  /** `first` is the file's review with every group. */
  constructor(runId, first, isUnfinished) {
    Object.assign(this, { runId, first, isUnfinished });
    this.seen = checkbox(false, () => this.#enableDownload());
    this.download = downloadButton("button.primary", first.file.name, runId, () => this.#fetchFile());
    const actions = [this.download.message, element("label", this.seen, "I have reviewed it"), this.download.button];
    this.view = new SheetView(element("div.bar.actions", actions));
    this.verdict = element("div.verdict");
    this.summary = element("div.summary");
    const toggle = button("button.quiet", "Hide summary", () => {
      this.summary.hidden = !this.summary.hidden;
      toggle.textContent = this.summary.hidden ? "Show summary" : "Hide summary";
    });
    this.node = element("section.review", element("header.bar", this.verdict, toggle), this.summary, this.view.node);
    this.node.addEventListener("keydown", (event) => this.view.onKey(event));
  }

  start() {
    return this.#show(this.first, this.#choice());
  }

  #enableDownload() {
    this.seen.disabled = !this.#shown;
    this.download.button.disabled = !(this.#shown && this.seen.checked);
  }

  async #fetchFile() {
    const download = this.#shown;
    return { blob: await api.file(`runs/${this.runId}/reviewed`, download), download };
  }

  #withdraw() {
    this.#shown = null;
    this.seen.checked = false;
    this.download.message.textContent = "";
    this.#enableDownload();
  }

  #choose(change) {
    change();
    this.#withdraw();
    this.#merge();
  }

  #choice() {
    return { left_out: this.#isAsWritten ? [] : [...this.#leftOut].sort(), as_written: this.#isAsWritten };
  }

  #isCurrent(choice) {
    return JSON.stringify(choice) === JSON.stringify(this.#choice());
  }

  #merge = coalesced(async () => {
    const choice = this.#choice();
    this.node.ariaBusy = true;
    fill(this.verdict, element("h2", "Merging the ticked changes…"));
    try {
      const { files } = await api.post(`runs/${this.runId}/review`, choice);
      const review = files.find(({ file }) => file.name === this.first.file.name);
      if (this.#isCurrent(choice)) await this.#show(review, choice);
    } catch (error) {
      fill(
        this.verdict,
        element("h2.error", error.message),
        button("button", "Try again", () => this.#merge()),
      );
    }
    this.node.ariaBusy = false;
  });

  async #show({ file, summary: content, can_download }, choice) {
    this.#withdraw();
    const { title, verdict, is_compared, merge, is_merged } = content;
    const remarks = [
      this.first.original !== file.name && element("span", isolatedText(title)),
      merge && element(is_merged ? "span" : "span.error", isolatedText(merge)),
      choice.as_written && element("span", "The script's own file, with nothing merged"),
      choice.left_out.length > 0 && element("span", "A follow-up builds on the unticked changes too"),
      this.isUnfinished && element("span.error", "Unfinished: the job failed or was stopped after it wrote this file"),
    ];
    fill(this.verdict, element(is_compared ? "h2" : "h2.error", isolatedText(verdict)), element("p.faint", remarks));
    this.#showSummary(content);
    this.view.node.classList.toggle("unavailable", !can_download);
    if (!can_download) return;
    const shown = { name: file.name, sha256: file.sha256, ...choice };
    await this.view.open({ kind: "review", run_id: this.runId, file: shown });
    if (this.#isCurrent(choice)) this.#shown = shown;
    this.#enableDownload();
  }

  /** The script may have meant a difference that the merge took for its library's work. */
  #asWrittenBox() {
    const box = checkbox(this.#isAsWritten, () => this.#choose(() => (this.#isAsWritten = box.checked)));
    return element("label", withProperties(box, { name: "as-written" }), "Take the script's own file instead");
  }

  /** Keeps the keyboard's focus and the scroll position of the groups, since the user is working through them. */
  #showSummary(content) {
    const focused = this.summary.contains(document.activeElement) && document.activeElement.name;
    const scrollTop = this.summary.querySelector(".changes")?.scrollTop ?? 0;
    const wasOpen = this.summary.querySelector(".changes details")?.open;
    const controls = {
      goTo: (place) => this.view.goTo(place),
      onTick: (id, isTaken) => this.#choose(() => this.#leftOut[isTaken ? "delete" : "add"](id)),
      isLeftOut: (id) => this.#leftOut.has(id),
      asWritten: this.first.summary.has_merge_notes && this.#asWrittenBox(),
    };
    // A merge that timed out offers no groups. The user still needs the boxes, to tick them again.
    const groups = content.groups.length || this.#isAsWritten ? content.groups : this.first.summary.groups;
    fill(this.summary, summary({ ...content, groups }, controls));
    if (wasOpen) withProperties(this.summary.querySelector(".changes details") ?? {}, { open: true });
    this.summary.querySelector(".changes").scrollTop = scrollTop;
    if (focused)
      [...this.summary.querySelectorAll("input")].find(({ name }) => name === focused)?.focus({ preventScroll: true });
  }
}
