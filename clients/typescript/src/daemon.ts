// Connects to the daemon, starting it if needed, and checks that its socket belongs to this user or to root.

import { once, setMaxListeners } from "node:events";
import { stat } from "node:fs/promises";
import { connect } from "node:net";
import { resolve } from "node:path";
import { onAbort, unlessAborted } from "./abort.js";
import { Call } from "./call.js";
import { AnvilCommand } from "./command.js";
import type { Method } from "./connection.js";
import { AnvilError, messageOf, UnavailableError } from "./errors.js";
import * as pb from "./proto.js";

export const methods = { ...pb.SandboxDefinition.methods, ...pb.SessionsDefinition.methods };

/** Opens gRPC calls to one daemon. */
export class Daemon {
  readonly command: AnvilCommand;
  /** If the user chose a socket, we never fall back to another daemon. */
  readonly #mayAutostart: boolean;
  readonly #closed = new AbortController();
  #socketPath: string | undefined;
  #starting: Promise<string> | undefined;

  constructor(socket: string | undefined, binary: string) {
    const chosen = socket || process.env.ANVIL_SOCKET;
    this.#mayAutostart = !chosen;
    this.#socketPath = chosen ? resolve(chosen) : undefined;
    this.command = new AnvilCommand(binary, this.#socketPath);
    // Each open call listens to this signal.
    setMaxListeners(0, this.#closed.signal);
  }

  /** Starts a streaming call, which `signal` closes. */
  async open<Request, Response>(
    method: Method<Request, Response>,
    signal?: AbortSignal,
  ): Promise<Call<Request, Response>> {
    const signals = [signal, this.#closed.signal];
    for (const each of signals) each?.throwIfAborted();
    const socketPath = await unlessAborted(this.#findSocket(), signal);
    for (const each of signals) each?.throwIfAborted();
    const isForSessions = Object.values<unknown>(pb.SessionsDefinition.methods).includes(method);
    const call = new Call(socketPath, isForSessions ? pb.SessionsDefinition : pb.SandboxDefinition, method);
    for (const each of signals) {
      const listener = onAbort(each, () => call.close(each?.reason));
      onAbort(call.closed, () => listener?.[Symbol.dispose]());
    }
    return call;
  }

  /** Makes a unary call and returns its response. */
  async call<Request, Response>(
    method: Method<Request, Response>,
    request: pb.DeepPartial<Request>,
    signal?: AbortSignal,
  ): Promise<Response> {
    using call = await this.open(method, signal);
    call.send(request);
    call.finishSending();
    return await call.receive();
  }

  /** Ends every call in progress, and refuses new ones. */
  close(): void {
    this.#closed.abort(new AnvilError("the client is closed"));
  }

  async #findSocket(): Promise<string> {
    if (this.#socketPath && (await isListening(this.#socketPath))) return this.#socketPath;
    // A per-user daemon exits when it is idle, so any call may have to start it again.
    if (this.#mayAutostart) {
      this.#starting ??= this.command.findOrStartDaemon().finally(() => {
        this.#starting = undefined;
      });
      this.#socketPath = await this.#starting;
      if (await isListening(this.#socketPath)) return this.#socketPath;
    }
    throw new UnavailableError(`no daemon is listening on ${this.#socketPath}; start one with \`anvil serve\``);
  }
}

/** Throws if the socket is another user's. Node cannot ask who is at the other end, so the file's owner stands in. */
async function isListening(path: string): Promise<boolean> {
  try {
    const { uid } = await stat(path);
    if (uid !== 0 && uid !== process.geteuid?.()) {
      throw new AnvilError(`${path} belongs to uid ${uid}, which is neither you nor root; name another socket`);
    }
    const socket = connect({ path });
    await once(socket, "connect");
    socket.destroy();
    return true;
  } catch (cause) {
    if (cause instanceof AnvilError) throw cause;
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ECONNREFUSED") return false;
    throw new UnavailableError(`cannot reach the daemon on ${path}: ${messageOf(cause)}`, { cause });
  }
}
