// The results of runs, checks and steps. Their text comes from untrusted code, so escape it wherever it is shown.

import { contentByPath } from "./chunks.js";
import { AnvilError, messageOf } from "./errors.js";
import * as pb from "./proto.js";
import { decodeValue, type Value } from "./values.js";

type OutcomeName = Exclude<keyof typeof pb.Outcome, "UNSPECIFIED" | "UNRECOGNIZED">;

/** How a run or a step ended, such as "ok", "blocked" or "cpu_limit". */
export type Outcome = Lowercase<OutcomeName>;

/** What the precheck found in the code, without running it. */
export interface CheckResult extends Omit<pb.CheckResult, "outcome"> {
  outcome: Outcome;
  /** Whether the outcome is "ok". */
  ok: boolean;
}

/** The outcome, output, files and measurements of a finished run. */
export interface RunResult extends Omit<pb.RunResult, "outcome" | "stdout" | "stderr" | "merged" | "forModel"> {
  outcome: Outcome;
  /** Whether the outcome is "ok". */
  ok: boolean;
  stdout: string;
  stderr: string;
  /** The artifacts' content, by path. */
  files: Map<string, Buffer>;
  /** With `merge`: by an artifact's path, its input with the artifact's edits made in it. */
  merged: Map<string, Buffer>;
  /** The artifacts that are PNG images, such as the matplotlib figures that the code showed. */
  figures: pb.Artifact[];
  /** The one text that a language model should read of this result. Its length is bounded. */
  forModel(): string;
}

/** The result of one step of a session. */
export interface StepResult extends RunResult, Pick<pb.StepResult, "rolledBack" | "stateLost"> {
  /** The value of the last statement. Reading it throws if the jail sent a value that cannot be decoded. */
  readonly value: Value;
}

export interface MergeResult {
  /** The original with the edits made in it. If it is undefined, `diff.merge.reason` says why. */
  content: Buffer | undefined;
  diff: pb.Diff;
}

const PNG_SIGNATURE = Buffer.from("\x89PNG", "latin1");

function outcomeFields(outcome: pb.Outcome): { outcome: Outcome; ok: boolean } {
  const isKnown = outcome !== pb.Outcome.UNRECOGNIZED && outcome !== pb.Outcome.UNSPECIFIED;
  const name = isKnown ? (outcome.replace("OUTCOME_", "").toLowerCase() as Outcome) : "error";
  return { outcome: name, ok: name === "ok" };
}

export function toCheckResult(message: pb.CheckResult): CheckResult {
  return { ...message, ...outcomeFields(message.outcome) };
}

export function toRunResult(
  message: pb.RunResult,
  files: Map<string, pb.File>,
  merged = new Map<string, pb.File>(),
): RunResult {
  const artifacts = message.artifacts.map((artifact) => ({
    ...artifact,
    content: files.get(artifact.path)?.content ?? artifact.content,
  }));
  const { output, value, report } = pb.ModelText.create(message.forModel);
  return {
    ...message,
    ...outcomeFields(message.outcome),
    stdout: message.stdout.toString(),
    stderr: message.stderr.toString(),
    artifacts,
    files: contentByPath(files),
    merged: contentByPath(merged),
    figures: artifacts.filter(({ content }) => content.subarray(0, PNG_SIGNATURE.length).equals(PNG_SIGNATURE)),
    forModel: () => output + value + report || "(no output)\n",
  };
}

export function toStepResult(message: pb.StepResult, files: Map<string, pb.File>): StepResult {
  let value: Value | undefined;
  return {
    ...toRunResult(pb.RunResult.create(message.result), files),
    rolledBack: message.rolledBack,
    stateLost: message.stateLost,
    // Decoded on first use, so that a bad value does not cost the caller the rest of the result.
    get value() {
      try {
        value ??= decodeValue(message.valueJson || "null");
        return value;
      } catch (cause) {
        throw new AnvilError(`the jail sent a bad value: ${messageOf(cause)}`, { cause });
      }
    },
  };
}
