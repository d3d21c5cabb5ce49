// The stream to one jail of a session. It sends a request, and serves output and tool calls until the answer comes.

import type { Call } from "./call.js";
import { joinChunks, splitIntoChunks } from "./chunks.js";
import { type Daemon, methods } from "./daemon.js";
import { messageOf, sessionLost } from "./errors.js";
import { LiveOutput, type OutputCallbacks } from "./output.js";
import * as pb from "./proto.js";
import { OpenToolCalls, type Tool } from "./tools.js";

export type Request = NonNullable<pb.SessionRequest["message"]>;

/** The daemon's answer to one request. Which fields are set depends on the request. */
export interface Answer {
  files: Map<string, pb.File>;
  sizes: Map<string, number>;
  result?: pb.StepResult;
  marked?: number;
  refused?: pb.StepRefused;
  /** What an output callback threw. The step was then interrupted. */
  callbackError?: unknown;
}

export interface Handlers extends OutputCallbacks {
  findTool(name: string): Tool | undefined;
}

export class Jail {
  readonly toolCalls = new OpenToolCalls();
  /** The names of the tools and variables that this jail has been given. */
  readonly definedNames = new Set<string>();
  #isRunningStep = false;

  private constructor(
    private readonly call: Call<pb.SessionRequest, pb.SessionResponse>,
    private readonly handlers: Handlers,
    readonly opened: pb.SessionOpened,
  ) {}

  /** Starts a jail, which lasts until `close` is called or `signal` is aborted. */
  static async open(daemon: Daemon, request: pb.OpenSession, handlers: Handlers, signal: AbortSignal): Promise<Jail> {
    const call = await daemon.open(methods.session, signal);
    try {
      call.send({ message: { $case: "open", value: request } });
      const { event } = await call.receive();
      return new Jail(call, handlers, pb.SessionOpened.create(event?.$case === "opened" ? event.value : {}));
    } catch (error) {
      call.close();
      throw error;
    }
  }

  get isOpen(): boolean {
    return !this.call.closed.aborted;
  }

  /** Puts `files` in the working directory. */
  write(files: Iterable<pb.File>): Promise<Answer> {
    for (const chunk of splitIntoChunks(files)) this.#send({ $case: "file", value: chunk });
    return this.exchange({ $case: "writeFiles", value: {} });
  }

  /** Sends `request` and waits for its answer. Throws `SessionLostError` if the stream ends first. */
  async exchange(request: Request): Promise<Answer> {
    this.#isRunningStep = request.$case === "step";
    try {
      this.#send(request);
      const answer = await this.#receiveAnswer();
      if (answer.result?.stateLost) this.close();
      return answer;
    } catch (error) {
      this.close();
      throw sessionLost(messageOf(error));
    } finally {
      this.#isRunningStep = false;
      this.toolCalls.abortAll();
    }
  }

  interrupt(): void {
    if (this.#isRunningStep) this.#send({ $case: "cancel", value: {} });
  }

  close(): void {
    this.call.close();
  }

  #send(message: pb.DeepPartial<Request>): void {
    this.call.send({ message });
  }

  async #receiveAnswer(): Promise<Answer> {
    const output = new LiveOutput(this.handlers);
    const chunks: pb.File[] = [];
    const sizes = new Map<string, number>();
    let callbackError: unknown;
    for (;;) {
      const { event } = await this.call.receive();
      switch (event?.$case) {
        case "stdout":
        case "stderr":
          try {
            if (!callbackError) output.write(event.$case, event.value);
          } catch (error) {
            callbackError = error;
            this.interrupt();
          }
          break;
        case "file":
          chunks.push(event.value);
          break;
        case "listed":
          sizes.set(event.value.path, event.value.size);
          break;
        case "toolCall":
          this.toolCalls.start(this.handlers.findTool(event.value.name), event.value, (value) =>
            this.#send({ $case: "toolResult", value }),
          );
          break;
        case "result":
        case "marked":
        case "refused":
        case "filesDone":
          return { files: joinChunks(chunks), sizes, callbackError, [event.$case]: event.value };
      }
    }
  }
}
