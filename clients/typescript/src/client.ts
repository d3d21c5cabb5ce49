// The client: single runs, checks, diffs, merges and sessions.

import type { Abortable } from "./abort.js";
import type { Call } from "./call.js";
import { joinChunks, splitIntoChunks } from "./chunks.js";
import { Daemon, methods } from "./daemon.js";
import { BadInputError } from "./errors.js";
import { type DiffInput, type Files, type InputOptions, listSources, readDiffInput, readInputs } from "./inputs.js";
import {
  checkedMessage,
  checkedString,
  type JailOptions,
  refuseUnknown,
  requestFields,
  stringList,
  stringMap,
} from "./options.js";
import { LiveOutput, type OutputCallbacks } from "./output.js";
import * as pb from "./proto.js";
import { type CheckResult, type MergeResult, type RunResult, toCheckResult, toRunResult } from "./results.js";
import { Session, type SessionOptions } from "./session.js";

const MAX_DIFF_MB = 16;
const MAX_MERGE_MB = 256;

export interface ClientOptions {
  /** The daemon's socket. The default is ANVIL_SOCKET, or else the daemon that the `anvil` command finds or starts. */
  socket?: string | undefined;
  /** The path of the `anvil` command. The default is the one on PATH. */
  binary?: string | undefined;
}

export interface CheckOptions extends JailOptions, InputOptions {
  files?: Files;
}

export interface RunOptions extends CheckOptions, OutputCallbacks {
  /** The script's arguments, as `sys.argv[1:]`. */
  args?: readonly string[];
  /** The input to compare all outputs with, an input for each output's name, or false to compare nothing. */
  diff?: boolean | string | Readonly<Record<string, string>>;
  /** Also make the script's edits in the inputs: see `RunResult.merged`. */
  merge?: boolean;
}

/** The dialect overrides what is guessed about a CSV file. */
export interface DiffOptions extends Partial<pb.Dialect>, Abortable {}

export interface MergeOptions extends DiffOptions {
  /** Merge only these groups. The ids come from `diff.merge.groups` of an earlier merge. */
  only?: readonly string[];
  /** Leave out these groups. */
  exclude?: readonly string[];
}

/** Runs code through the Anvil daemon. Any number of calls may be in progress at once. */
export class Client implements AsyncDisposable {
  readonly #daemon: Daemon;

  constructor(options: ClientOptions = {}) {
    if (typeof options !== "object") throw new BadInputError("pass the socket as `new Client({ socket })`");
    refuseUnknown(options, ["socket", "binary"]);
    this.#daemon = new Daemon(options.socket, options.binary ?? "anvil");
  }

  /** Runs `code` in a fresh jail. Code that fails or is blocked throws nothing: see `outcome`. */
  async run(code: string, options: RunOptions = {}): Promise<RunResult> {
    const { files = [], hidden, args, diff = true, merge, onStdout, onStderr, signal, ...jailOptions } = options;
    const request = checkedMessage(pb.RunRequest, {
      ...requestFields(jailOptions),
      ...diffFields(diff),
      code: checkedString("code", code),
      args: stringList("args", args),
      merge,
    });
    const inputs = await readInputs(this.#daemon, request, files, { hidden, signal });
    request.directories = inputs.empty_directories;

    using call = await this.#daemon.open(methods.runStream, signal);
    call.send({ message: { $case: "run", value: request } });
    for (const chunk of splitIntoChunks(inputs.files.map(({ file }) => file))) {
      call.send({ message: { $case: "file", value: chunk } });
    }
    call.send({ message: { $case: "start", value: {} } });
    const result = await receiveResult(call, new LiveOutput({ onStdout, onStderr }));
    result.notices.unshift(...inputs.notices);
    return result;
  }

  /** Reports what the precheck would refuse, without running `code`. Only the names of `files` are used. */
  async check(code: string, { files = [], hidden, signal, ...jailOptions }: CheckOptions = {}): Promise<CheckResult> {
    const { sources } = await listSources(this.#daemon.command, files, { hidden, signal });
    const request = checkedMessage(pb.RunRequest, {
      ...requestFields(jailOptions),
      code: checkedString("code", code),
      files: sources.map(([path]) => ({ path })),
    });
    return toCheckResult(await this.#daemon.call(methods.check, request, signal));
  }

  /** Compares two files, cell by cell if they are tables. */
  async diff(oldFile: DiffInput, newFile: DiffInput, { signal, ...dialect }: DiffOptions = {}): Promise<pb.Diff> {
    const request = {
      options: dialectFields(dialect),
      old: await readDiffInput(oldFile, MAX_DIFF_MB),
      new: await readDiffInput(newFile, MAX_DIFF_MB),
    };
    if (request.old.content.length + request.new.content.length > MAX_DIFF_MB * 2 ** 20) {
      throw new BadInputError(`the two files pass the limit of ${MAX_DIFF_MB} MB; \`anvil diff\` takes larger ones`);
    }
    return this.#daemon.call(methods.diff, request, signal);
  }

  /** Makes the edits of a workbook or CSV file in its original, and keeps all else that the original has. */
  async merge(original: DiffInput, edited: DiffInput, options: MergeOptions = {}): Promise<MergeResult> {
    const { only, exclude, signal, ...dialect } = options;
    const originalFile = await readDiffInput(original, MAX_MERGE_MB);
    const editedFile = await readDiffInput(edited, MAX_MERGE_MB);
    const first = {
      original: { path: originalFile.path },
      edited: { path: editedFile.path },
      only: stringList("only", only),
      exclude: stringList("exclude", exclude),
      options: dialectFields(dialect),
    };

    using call = await this.#daemon.open(methods.merge, signal);
    call.send(first);
    for (const { content } of splitIntoChunks([originalFile])) call.send({ original: { content } });
    for (const { content } of splitIntoChunks([editedFile])) call.send({ edited: { content } });
    call.finishSending();
    const parts: Buffer[] = [];
    for (;;) {
      const { event } = await call.receive();
      if (event?.$case === "content") parts.push(event.value);
      if (event?.$case === "diff") {
        return { content: event.value.merge?.merged ? Buffer.concat(parts) : undefined, diff: event.value };
      }
    }
  }

  /** Opens a session: a jail that keeps its state between steps, and whose code can call `tools`. */
  session(options: SessionOptions = {}): Promise<Session> {
    return Session.open(this.#daemon, options);
  }

  /** Ends this client's runs and sessions. */
  async close(): Promise<void> {
    this.#daemon.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function diffFields(diff: NonNullable<RunOptions["diff"]>): pb.DeepPartial<pb.RunRequest> {
  if (typeof diff === "boolean") return { noDiff: !diff };
  // The key "" stands for every output of the same kind as the input.
  return { diff: { against: stringMap("diff", typeof diff === "string" ? { "": diff } : diff) } };
}

function dialectFields(dialect: Partial<pb.Dialect>): pb.DeepPartial<pb.DiffOptions> {
  refuseUnknown(dialect, Object.keys(pb.Dialect.create()));
  return { old: dialect, new: dialect };
}

/** Waits for a run to end, collecting its output files on the way. */
async function receiveResult(
  call: Call<pb.RunStreamRequest, pb.RunStreamResponse>,
  output: LiveOutput,
): Promise<RunResult> {
  const chunks = { file: [] as pb.File[], merged: [] as pb.File[] };
  for (;;) {
    const { event } = await call.receive();
    switch (event?.$case) {
      case "stdout":
      case "stderr":
        output.write(event.$case, event.value);
        break;
      case "file":
      case "merged":
        chunks[event.$case].push(event.value);
        break;
      case "result":
        return toRunResult(event.value, joinChunks(chunks.file), joinChunks(chunks.merged));
    }
  }
}
