// Runs model-written Python in a kernel jail. The manual is docs/typescript.md in Anvil's repository.

export type { Abortable } from "./abort.js";
export {
  type CheckOptions,
  Client,
  type ClientOptions,
  type DiffOptions,
  type MergeOptions,
  type RunOptions,
} from "./client.js";
export {
  AnvilError,
  BadInputError,
  BusyError,
  FileNotFoundError,
  SessionLostError,
  UnavailableError,
} from "./errors.js";
export type { DiffInput, Files, InputOptions, Source } from "./inputs.js";
export type { Content, JailOptions } from "./options.js";
export type * as proto from "./proto.js";
export type { Artifact, Denial, Diff } from "./proto.js";
export type { CheckResult, MergeResult, Outcome, RunResult, StepResult } from "./results.js";
export { type ExecOptions, type Mark, Session, type SessionOptions, type StepOptions } from "./session.js";
export type { Tool, ToolCall, Tools } from "./tools.js";
export { TextValue, TimeDelta, type Value } from "./values.js";
