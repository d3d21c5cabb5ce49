// The conversation: each request, the model's words and steps, and how the turn ended.

import { MAX_OUTPUT_CHARACTERS, codeView, denialList, outputView } from "./code.js";
import { button, byId, counted, element, fill, folded, isolatedText, safeName, withProperties } from "./dom.js";
import { image, isImage, outputsOf } from "./outputs.js";

const SHOWN_FIGURES = 3;
const ENDINGS = {
  changed: ["good", "Changed"],
  unchanged: ["plain", "Nothing changed"],
  question: ["warn", "Question"],
  failed: ["bad", "Failed"],
};
const thread = byId("thread");
/** What was sent to the model for each turn of this tab, by the turn's run. */
const sentNotes = new Map();

const words = (selector, text) => text && withProperties(element(selector, text), { dir: "auto" });
const badge = (tone, text) => element(`span.badge.${tone}`, text);
const outcomeBadge = (outcome) => badge(outcome === "ok" ? "good" : "bad", outcome.replace("_", " "));
const outcomeLine = (...content) => withProperties(element("p.bar.outcome", content), { role: "status" });

/** A blocked run's reason is one of its denials, which are shown on their own. */
const problems = ({ outcome, reason, denials }) => [
  denialList(denials),
  reason && !(outcome === "blocked" && denials.length) && element("p.callout.bad", isolatedText(reason)),
];

/** A step that is still running has no `outcome`. */
function step({ words: text, code, outcome, reason, output, denials = [], is_kept }, number) {
  const state = !outcome
    ? "running…"
    : [outcome !== "ok" && outcome.replace("_", " "), !is_kept && "undone"].filter(Boolean).join(", ");
  const title = [
    `Step ${number} · ${counted(code.trimEnd().split("\n").length, "line")} of code`,
    state && element("span.state", state),
  ];
  const failure = outcome && problems({ outcome, reason, denials });
  return element(
    "div.step",
    words("p.words", text),
    folded(title, codeView(code, denials), denials.length > 0),
    outputView(output),
    failure,
  );
}

function turn({ request, run_id, ending, reply, answer, problem, steps }, takeBack) {
  return element(
    "article.turn",
    words("p.request", request),
    sentNotes.get(run_id),
    steps.map((each, index) => step(each, index + 1)),
    words(ending === "question" ? "p.words.reply.question" : "p.words.reply", reply),
    words("p.words.answer", answer),
    words("p.callout.bad", problem),
    outcomeLine(badge(...ENDINGS[ending]), button("button.quiet.end", "Take back", takeBack)),
  );
}

function codeRun({ code, result, has_several_steps }) {
  // A denial's line number counts from the start of the last step, so it is wrong for the code of several steps.
  const denials = has_several_steps ? result.denials.map((each) => ({ ...each, line: null })) : result.denials;
  return element(
    "article.turn",
    folded("Your code", codeView(code, denials)),
    outputView(result.stdout),
    outputView(result.stderr, true),
    problems({ ...result, denials }),
    outcomeLine(outcomeBadge(result.outcome)),
  );
}

function remarks({ notices, left_out, deleted }) {
  const warnings = [...notices, ...left_out.map(({ path, reason }) => `left out ${path}: ${reason}`)];
  return [
    warnings.map((text) => element("p.callout.warn", isolatedText(text))),
    deleted.map((path) => element("p.faint", "The code deleted its copy of ", safeName(path), ".")),
  ];
}

/** Shows the conversation up to `run`, or an empty one. `takeBack` is given the index of a turn. */
export function show(run, takeBack) {
  if (!run) return fill(thread);
  const turns = run.turns.map((each, index) => turn(each, () => takeBack(index)));
  const earlier = run.turns[0]?.follows && element("p.faint", "This conversation builds on an earlier run's code.");
  const articles = turns.length ? turns : [codeRun(run)];
  const figures = outputsOf(run).filter(isImage).slice(0, SHOWN_FIGURES).map(image);
  figures.forEach((figure) => (figure.onload = scrollToEnd));
  articles.at(-1).lastChild.before(...figures, ...remarks(run.result).flat());
  fill(thread, earlier, articles);
  scrollToEnd();
}

export const scrollToEnd = () => (thread.scrollTop = thread.scrollHeight);

/** The entry of a job that is running. It grows with the job's events, until the stored run takes its place. */
export class LiveTurn {
  #notes = [];
  #step = null;
  #printed = null;
  #remainingCharacters = MAX_OUTPUT_CHARACTERS;

  /** `request` is null for pasted code. */
  constructor(request) {
    this.outcome = outcomeLine(badge("warn", "Working…"));
    this.node = element(
      "article.turn.live",
      request ? words("p.request", request) : element("p.faint", "Your code"),
      this.outcome,
    );
    thread.querySelector(".live")?.remove();
    thread.append(this.node);
    scrollToEnd();
  }

  /** Follows the end of the thread, unless the user has scrolled away from it. */
  handle(event) {
    const isAtEnd = thread.scrollHeight - thread.scrollTop - thread.clientHeight < 40;
    this.#add(event);
    if (isAtEnd) scrollToEnd();
  }

  #add(event) {
    switch (event.event) {
      case "output":
        return this.#print(event.text);
      case "note":
        return this.outcome.before(element("p.faint", isolatedText(event.text)));
      case "sending":
        return this.#keep(
          folded("What was sent", element("p.faint", isolatedText(`To ${event.to}: ${event.parts.join("; ")}.`))),
        );
      case "reviewed":
        return this.outcome.before(
          folded("The model reads the review's summary", element("pre.printed.wrapped", event.text)),
        );
      case "step":
        this.#step = { ...event, node: step(event, event.number) };
        return this.outcome.before(this.#step.node);
      case "ran":
        return this.#step?.node.replaceWith(step({ ...this.#step, ...event, is_kept: true }, this.#step.number));
      case "stored":
        return sentNotes.set(event.run_id, this.#notes);
    }
  }

  #keep(note) {
    this.#notes.push(note);
    this.outcome.before(note);
  }

  #print(text) {
    if (this.#remainingCharacters < 0) return;
    if (!this.#printed) this.outcome.before((this.#printed = element("pre.printed")));
    this.#printed.append(text.slice(0, this.#remainingCharacters));
    this.#remainingCharacters -= text.length;
    if (this.#remainingCharacters < 0) this.#printed.append("\n[… more follows when the code has ended …]");
    this.#printed.scrollTop = this.#printed.scrollHeight;
  }

  /** Ends a job that left no run to show. */
  fail(label, message) {
    if (message) this.outcome.before(words("p.callout.bad", message));
    fill(this.outcome, badge("bad", label));
    scrollToEnd();
  }
}
