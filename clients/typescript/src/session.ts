// Sessions: jails that keep their state between steps, and whose code can call functions in this process.

import { type Abortable, onAbort, unlessAborted } from "./abort.js";
import { contentByPath } from "./chunks.js";
import { encode } from "./connection.js";
import { type Daemon, methods } from "./daemon.js";
import { AnvilError, BadInputError, FileNotFoundError, messageOf, SessionLostError, sessionLost } from "./errors.js";
import { History, type HistoryMark } from "./history.js";
import { type Files, type InputOptions, type Inputs, normalName, readInputs, type Source } from "./inputs.js";
import { type Answer, type Handlers, Jail, type Request } from "./jail.js";
import {
  type Content,
  checkedMessage,
  checkedString,
  type JailOptions,
  refuseUnknown,
  requestFields,
  stringList,
  stringMap,
  toBytes,
} from "./options.js";
import type { OutputCallbacks } from "./output.js";
import * as pb from "./proto.js";
import { type StepResult, toStepResult } from "./results.js";
import type { Tool, Tools } from "./tools.js";
import { encodeValue } from "./values.js";

export interface SessionOptions extends JailOptions, InputOptions, OutputCallbacks {
  files?: Files;
  tools?: Tools;
  variables?: Readonly<Record<string, unknown>>;
  /** Which steps are undone: those that end the interpreter (the default), all that are not "ok", or none. */
  rollback?: "killed" | "failed" | "never";
  /** How long the code waits for one tool call, before the call raises `TimeoutError`. The default is 600. */
  toolTimeoutSeconds?: number;
}

export interface StepOptions extends Abortable {
  /** Overrides the session's time limit for this step. */
  timeoutSeconds?: number;
}

export interface ExecOptions extends StepOptions {
  /** Where the program starts. A relative path starts at the working directory. */
  cwd?: string;
  /** Environment variables, on top of the session's. */
  env?: Readonly<Record<string, string>>;
  stdin?: Content;
}

/** A state of a session, from `checkpoint`. It lasts as long as the session's jail. */
export interface Mark {
  readonly number: number;
}

const ROLLBACKS = { killed: pb.Rollback.KILLED, failed: pb.Rollback.FAILED, never: pb.Rollback.NEVER };
const PYTHON_IDENTIFIER = /^[\p{XID_Start}_]\p{XID_Continue}*$/u;

/**
 * A jail that keeps its variables and files between steps. Create one with `Client.session`.
 *
 * Calls take turns, in the order in which they were made. A step that is killed is rolled back. If that is not possible,
 * the next step gets a fresh jail with the session's files and tools, and the variables that the caller set.
 */
export class Session implements AsyncDisposable {
  readonly #daemon: Daemon;
  readonly #openRequest: pb.OpenSession;
  readonly #handlers: Handlers;
  readonly #closed = new AbortController();
  readonly #history = new History();
  readonly #tools = new Map<string, { tool: Tool; endsStep: boolean }>();
  readonly #marks = new WeakMap<Mark, { jail: Jail; history: HistoryMark; variables: Map<string, string> }>();
  #encodedVariables = new Map<string, string>();
  /** Notices about inputs, for the next step's result. */
  #notices: string[] = [];
  #jail: Jail | undefined;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #savedChangeCount = 0;

  private constructor(daemon: Daemon, openRequest: pb.OpenSession, callbacks: OutputCallbacks) {
    this.#daemon = daemon;
    this.#openRequest = openRequest;
    this.#handlers = { ...callbacks, findTool: (name) => this.#tools.get(name)?.tool };
  }

  /** @internal */
  static async open(daemon: Daemon, options: SessionOptions): Promise<Session> {
    const { files = [], hidden, tools = {}, variables = {}, onStdout, onStderr, signal, ...rest } = options;
    const { rollback = "killed", toolTimeoutSeconds, ...jailOptions } = rest;
    if (!Object.hasOwn(ROLLBACKS, rollback))
      throw new BadInputError('`rollback` must be "killed", "failed" or "never"');
    const request = checkedMessage(pb.OpenSession, {
      ...requestFields(jailOptions),
      rollback: ROLLBACKS[rollback],
      toolTimeoutSeconds,
      liveOutput: Boolean(onStdout || onStderr),
    });
    const session = new Session(daemon, request, { onStdout, onStderr });
    session.addTools(tools);
    session.setVariables(variables);
    try {
      // This starts the jail, even if there are no files.
      await session.addFiles(files, { hidden, signal });
    } catch (error) {
      await session.close();
      throw error;
    }
    return session;
  }

  /** The content of each file in the working directory, as of the last step. */
  get files(): Map<string, Buffer> {
    return contentByPath(this.#history.files);
  }

  /** The modules that are both allowed and installed. */
  get imports(): string[] {
    return [...(this.#jail?.opened.imports ?? [])];
  }

  /** The profile's decision on each requested capability. */
  get capabilities(): pb.CapabilityDecision[] {
    return [...(this.#jail?.opened.capabilities ?? [])];
  }

  /** Whether the files differ from the inputs, and have changed since the last `save`. */
  get hasUnsavedChanges(): boolean {
    if (this.#history.changeCount === this.#savedChangeCount) return false;
    const { outputs, deleted } = this.#history.toSavedSession(this.#openRequest.profile);
    return outputs.length > 0 || deleted.length > 0;
  }

  /** Puts more inputs in the working directory, replacing files of the same names. */
  async addFiles(files: Files, options: InputOptions = {}): Promise<void> {
    refuseUnknown(options, ["hidden", "signal"]);
    const read = () => readInputs(this.#daemon, this.#openRequest, files, options);
    if (!this.#jail?.toolCalls.includeCaller()) {
      return this.#inTurn(options.signal, async () => this.#sendInputs(await read()));
    }
    // The step is waiting for this tool, so the tool cannot wait for the files to be written after the step.
    const inputs = await read();
    this.#lastTurn = this.#lastTurn
      .then(() => this.#sendInputs(inputs))
      .catch((error) => this.#notices.push(`a tool could not add its files: ${messageOf(error)}`));
  }

  /** Lets the code call `tools` from the next step on. With `endsStep`, the step ends when one of them returns. */
  addTools(tools: Tools, { endsStep = false } = {}): void {
    for (const [name, tool] of Object.entries(tools)) {
      if (!PYTHON_IDENTIFIER.test(name) || typeof tool !== "function") {
        throw new BadInputError(`code could not call a tool named '${name}'; pass the tools as { name: function }`);
      }
    }
    for (const [name, tool] of Object.entries(tools)) {
      this.#tools.set(name, { tool, endsStep });
      this.#encodedVariables.delete(name);
      this.#jail?.definedNames.delete(name);
    }
  }

  /** Removes the tools with these names. Code that still calls one gets a `NameError`. */
  removeTools(names: readonly string[]): void {
    for (const name of stringList("names", names)) this.#tools.delete(name);
  }

  /** Copies `variables` into the jail before the next step. A value that is not data throws `BadInputError`. */
  setVariables(variables: Readonly<Record<string, unknown>>): void {
    const encoded = Object.entries(variables).map(([name, value]) => {
      try {
        if (!PYTHON_IDENTIFIER.test(name)) throw new TypeError("that is not a name in Python");
        return [name, encodeValue(value)] as const;
      } catch (cause) {
        throw new BadInputError(`cannot set the variable '${name}': ${messageOf(cause)}`, { cause });
      }
    });
    for (const [name, json] of encoded) {
      this.#encodedVariables.set(name, json);
      this.#jail?.definedNames.delete(name);
    }
  }

  /** Runs `code` as one step. An aborted `signal` interrupts the step, and the session keeps its state. */
  async run(code: string, { timeoutSeconds, signal, ...unknown }: StepOptions = {}): Promise<StepResult> {
    refuseUnknown(unknown, ["timeoutSeconds"]);
    const step = checkedMessage(pb.Step, { code: checkedString("code", code), timeoutSeconds });
    return this.#withJail(signal, (jail) => this.#runStep(jail, step, { signal }));
  }

  /** Runs a program as one step. No shell reads `argv`. The session's profile must allow processes. */
  async exec(argv: readonly string[], options: ExecOptions = {}): Promise<StepResult> {
    const { cwd, env, stdin = "", timeoutSeconds, signal, ...unknown } = options;
    refuseUnknown(unknown, ["timeoutSeconds"]);
    const command = {
      argv: stringList("argv", argv),
      directory: cwd,
      env: stringMap("env", env),
      stdin: toBytes("`stdin`", stdin),
    };
    const step = checkedMessage(pb.Step, { command, timeoutSeconds });
    return this.#withJail(signal, (jail) => this.#runStep(jail, step, { signal }));
  }

  /** The content of a file in the working directory, as it is now. */
  async readFile(path: string, { signal }: Abortable = {}): Promise<Buffer> {
    const { files } = await this.#request({ $case: "readFile", value: checkedString("path", path) }, signal);
    return Buffer.concat([...contentByPath(files).values()]);
  }

  /** Creates or replaces a file, and any directories above it. This counts as an edit, and not as an input. */
  async writeFile(path: string, source: Source, options: Abortable & { executable?: boolean } = {}): Promise<void> {
    return this.#withJail(options.signal, async (jail) => {
      const { files } = await readInputs(this.#daemon, this.#openRequest, new Map([[path, source]]), options);
      for (const { file } of files) {
        file.executable = options.executable ?? file.executable;
        accepted(await jail.write([file]));
        this.#history.recordWrite(file);
      }
    });
  }

  /** The size of each regular file at or below `path`, by its path from the working directory. */
  async listFiles(path = ".", { signal }: Abortable = {}): Promise<Map<string, number>> {
    return (await this.#request({ $case: "listFiles", value: checkedString("path", path) }, signal)).sizes;
  }

  /** Deletes a file, or a directory with all that is in it. */
  async deleteFile(path: string, { signal }: Abortable = {}): Promise<void> {
    return this.#withJail(signal, async (jail) => {
      accepted(await jail.exchange({ $case: "deleteFile", value: checkedString("path", path) }));
      this.#history.recordDelete(normalName(path));
    });
  }

  /** Whether there is a file or a directory at `path`. It does not wait for the step in progress. */
  async exists(path: string, { signal }: Abortable = {}): Promise<boolean> {
    const jail = this.#jail?.isOpen ? this.#jail : await this.#withJail(signal, async (fresh) => fresh);
    const request = { sessionId: jail.opened.sessionId, path: checkedString("path", path) };
    return (await this.#daemon.call(methods.exists, request, signal)).exists;
  }

  /** Marks the variables and files as they are now. */
  async checkpoint({ signal }: Abortable = {}): Promise<Mark> {
    return this.#withJail(signal, async (jail) => {
      // Variables travel with a step.
      if ([...this.#encodedVariables.keys()].some((name) => !jail.definedNames.has(name))) {
        const { ok, reason } = await this.#runEmptyStep(jail);
        if (!ok) throw new BadInputError(`no checkpoint was made, because the variables were not set: ${reason}`);
      }
      const variables = new Map(this.#encodedVariables);
      const { marked = 0 } = accepted(await jail.exchange({ $case: "checkpoint", value: {} }));
      const mark = { number: marked };
      this.#marks.set(mark, { jail, history: this.#history.mark(), variables });
      return mark;
    });
  }

  /** Puts the variables and files back as they were at `mark`. Tools stay. The result lists the changed files. */
  async restore(mark: Mark, { signal }: Abortable = {}): Promise<StepResult> {
    return this.#withJail(signal, async (jail) => {
      const marked = this.#marks.get(mark);
      if (marked?.jail !== jail) {
        throw new BadInputError("the mark is not from this session, or was lost with the session's state");
      }
      const answer = accepted(await jail.exchange({ $case: "restore", value: { mark: mark.number } }));
      const result = toStepResult(pb.StepResult.create(answer.result), answer.files);
      if (result.stateLost) throw sessionLost(result.reason);
      this.#history.applyChanges(answer.files.values(), result.deleted);
      this.#history.restore(marked.history);
      this.#encodedVariables = new Map([...marked.variables].filter(([name]) => !this.#tools.has(name)));
      for (const name of this.#encodedVariables.keys()) jail.definedNames.add(name);
      return result;
    });
  }

  /** Stores the session's work as a run that a person can review, apply and undo. Returns the run's id. */
  async save({ signal }: Abortable = {}): Promise<string> {
    return this.#inTurn(signal, async () => {
      await this.#collectBackgroundFiles();
      const runId = await this.#daemon.command.save(this.#encodeHistory());
      this.#savedChangeCount = this.#history.changeCount;
      return runId;
    });
  }

  /** @internal Like `save`, for when Node is exiting. It leaves out any step in progress. */
  saveSync(): string {
    return this.#daemon.command.saveSync(this.#encodeHistory());
  }

  /** @internal Waits for the calls that have been made so far, and brings `files` up to date. */
  async refreshFiles(): Promise<void> {
    await this.#inTurn(undefined, () => this.#collectBackgroundFiles());
  }

  /** Ends the step in progress with the outcome "cancelled". */
  interrupt(): void {
    this.#jail?.interrupt();
  }

  /** Ends the session and its jail. `files` and `save` still work afterwards. */
  async close(): Promise<void> {
    this.#closed.abort(new AnvilError("the session is closed; open another with client.session()"));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Does `work` after all earlier calls. If `signal` aborts work that has begun, later calls still wait for its end. */
  #inTurn<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    if (this.#jail?.toolCalls.includeCaller()) {
      throw new AnvilError("a tool cannot wait for the session that called it; open another session");
    }
    const turn = this.#lastTurn.then(async () => {
      signal?.throwIfAborted();
      try {
        return await work();
      } catch (error) {
        const wasEndedByClose = error instanceof SessionLostError && this.#closed.signal.aborted;
        throw wasEndedByClose ? this.#closed.signal.reason : error;
      }
    });
    this.#lastTurn = turn.catch(() => {});
    return unlessAborted(turn, signal);
  }

  #withJail<T>(signal: AbortSignal | undefined, work: (jail: Jail) => Promise<T>): Promise<T> {
    return this.#inTurn(signal, async () => {
      const jail = await this.#ensureJail();
      signal?.throwIfAborted();
      return work(jail);
    });
  }

  #request(request: Request, signal: AbortSignal | undefined): Promise<Answer> {
    return this.#withJail(signal, async (jail) => accepted(await jail.exchange(request)));
  }

  /** Returns the session's jail. If there is none, starts one with the session's files. */
  async #ensureJail(): Promise<Jail> {
    if (this.#jail?.isOpen) return this.#jail;
    const jail = await Jail.open(this.#daemon, this.#openRequest, this.#handlers, this.#closed.signal);
    const { refused } = await jail.write(this.#history.files.values());
    if (refused) {
      jail.close();
      throw new AnvilError(`a fresh jail refused the session's files, which save() can still store: ${refused.reason}`);
    }
    this.#jail = jail;
    return jail;
  }

  async #sendInputs({ files, directories, empty_directories, notices }: Inputs): Promise<void> {
    const jail = await this.#ensureJail();
    const answer = await jail.write(files.map(({ file }) => file));
    // The daemon takes files in order until one is invalid.
    this.#history.addInputs(files.slice(0, answer.refused?.filesTaken), directories);
    accepted(answer);
    this.#notices.push(...notices);
    if (empty_directories.length > 0) await this.#runEmptyStep(jail, empty_directories);
  }

  /** Runs `step`, with the tools and variables that the jail lacks, and records what it did. */
  async #runStep(jail: Jail, step: pb.Step, { signal, isOwn }: Abortable & { isOwn?: boolean }): Promise<StepResult> {
    // Tools and variables travel with Python code alone.
    const names = step.command ? [] : this.#addDefinitions(jail, step);
    using _interrupt = onAbort(signal, () => jail.interrupt());
    const answer = await jail.exchange({ $case: "step", value: step });
    const message = answer.result?.result;
    // A step that is refused, or that the precheck blocks, never starts and so defines nothing.
    const hasStarted = message && !(message.outcome === pb.Outcome.BLOCKED && message.exitCode === undefined);
    if (!hasStarted) for (const name of names) jail.definedNames.delete(name);
    const result = toStepResult(pb.StepResult.create(accepted(answer).result), answer.files);

    // Files that passed the disk limit are not kept, because they would not fit the next jail either.
    const isKept = !result.rolledBack && !(result.outcome === "disk_limit" && result.stateLost);
    if (isKept) this.#history.applyChanges(answer.files.values(), result.deleted);
    if (!isOwn) {
      result.notices.unshift(...this.#notices.splice(0));
      if (!result.rolledBack) this.#history.recordStep({ code: step.code, argv: step.command?.argv, result: message });
    }
    if (answer.callbackError) throw answer.callbackError;
    return result;
  }

  /** Adds to `step` the tools and variables that the jail lacks, and returns their names. */
  #addDefinitions(jail: Jail, step: pb.Step): string[] {
    const names = [...new Set([...this.#tools.keys(), ...this.#encodedVariables.keys()])];
    const missing = names.filter((name) => !jail.definedNames.has(name));
    for (const name of missing) {
      const json = this.#encodedVariables.get(name);
      if (json !== undefined) step.variables.set(name, json);
      else step.tools.push({ name, endsStep: this.#tools.get(name)?.endsStep ?? false });
      jail.definedNames.add(name);
    }
    return missing;
  }

  /** A step of the client's own. A saved run does not list it. */
  #runEmptyStep(jail: Jail, directories: string[] = []): Promise<StepResult> {
    return this.#runStep(jail, pb.Step.create({ code: "pass", directories }), { isOwn: true });
  }

  /** A process in the background may have written files, and the daemon sends those only with a step's result. */
  async #collectBackgroundFiles(): Promise<void> {
    if (!this.#jail?.isOpen) return;
    try {
      await this.#runEmptyStep(this.#jail);
    } catch (error) {
      // The jail has gone, but the work up to its last step can still be saved.
      if (!(error instanceof SessionLostError)) throw error;
    }
  }

  #encodeHistory(): Buffer {
    return encode(pb.SavedSession, this.#history.toSavedSession(this.#openRequest.profile));
  }
}

/** Returns `answer`, unless it is a refusal. */
function accepted(answer: Answer): Answer {
  if (answer.refused) throw new (answer.refused.notFound ? FileNotFoundError : BadInputError)(answer.refused.reason);
  return answer;
}
