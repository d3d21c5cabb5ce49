// Runs the `anvil` command, for the work that it does on the client's side.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { AnvilError, BadInputError, messageOf, UnavailableError } from "./errors.js";

/** What a run would be given for some files and directories. */
export interface InputList {
  files: { name: string; origin: string }[];
  directories: { name: string; origin: string }[];
  empty_directories: string[];
  notices: string[];
}

type ErrorClass = new (message: string) => AnvilError;

export class AnvilCommand {
  readonly #binary: string;
  readonly #saveArguments: string[];

  constructor(binary: string, socketPath: string | undefined) {
    this.#binary = binary;
    this.#saveArguments = socketPath ? ["save", "--socket", socketPath] : ["save"];
  }

  /** Returns the daemon's socket path. The command starts a daemon if none is running. */
  async findOrStartDaemon(): Promise<string> {
    return (await this.#run<{ socket: string }>(["status", "--json"], UnavailableError)).socket;
  }

  listInputs(paths: string[], hidden: boolean): Promise<InputList> {
    return this.#run(["inputs", ...(hidden ? ["--hidden"] : []), "--", ...paths], BadInputError);
  }

  /** Stores an encoded `SavedSession` as a run, and returns the run's id. */
  async save(session: Buffer): Promise<string> {
    return (await this.#run<{ run_id: string }>(this.#saveArguments, AnvilError, session)).run_id;
  }

  /** Like `save`, for when Node is exiting and can wait for nothing. */
  saveSync(session: Buffer): string {
    const { error, stdout, status } = spawnSync(this.#binary, this.#saveArguments, {
      input: session,
      env: environment(),
      stdio: ["pipe", "pipe", "inherit"],
      encoding: "utf8",
    });
    if (error && !stdout) throw this.#cannotRun(error);
    return parseReply<{ run_id: string }>("save", stdout, status, AnvilError).run_id;
  }

  async #run<Reply>(args: string[], failure: ErrorClass, input?: Buffer): Promise<Reply> {
    // The command inherits stderr, so the user sees its progress if it must first build the Python environment.
    const child = spawn(this.#binary, args, { env: environment(), stdio: ["pipe", "pipe", "inherit"] });
    // The write fails if the command exits without reading. Its reply then says why.
    child.stdin.on("error", () => {}).end(input);
    const [stdout] = await Promise.all([text(child.stdout), once(child, "close")]).catch((error) => {
      throw this.#cannotRun(error);
    });
    return parseReply(args[0], stdout, child.exitCode, failure);
  }

  #cannotRun(cause: unknown): AnvilError {
    const advice = "put the `anvil` command on PATH, or pass its path as `binary`";
    return new UnavailableError(`cannot run ${this.#binary} (${messageOf(cause)}); ${advice}`, { cause });
  }
}

/** The client chose its socket when it was made, so a later change to ANVIL_SOCKET must not reach the command. */
function environment(): NodeJS.ProcessEnv {
  return { ...process.env, ANVIL_SOCKET: undefined };
}

function parseReply<Reply>(name: string | undefined, stdout: string, code: number | null, failure: ErrorClass): Reply {
  let reply: Reply & { error?: string };
  try {
    reply = JSON.parse(stdout);
  } catch {
    throw new failure(`\`anvil ${name}\` gave no reply, and ended with exit code ${code}`);
  }
  if (reply.error !== undefined) throw new failure(reply.error);
  return reply;
}
