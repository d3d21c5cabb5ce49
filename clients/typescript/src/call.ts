// One gRPC call. It joins responses that come in pieces, and fails if the daemon stops answering.

import { on } from "node:events";
import type { ServiceError } from "@grpc/grpc-js";
import { Connection, type Method } from "./connection.js";
import { AnvilError, connectionLost, fromStatus, UnavailableError } from "./errors.js";
import * as pb from "./proto.js";

const PING_INTERVAL_MS = 2000;
const MAX_SILENT_INTERVALS = 6;

export class Call<Request, Response> implements Disposable {
  readonly #socketPath: string;
  readonly #method: Method<Request, Response>;
  readonly #connection: Connection<Request, Response>;
  readonly #responses: AsyncIterator<Response[]>;
  readonly #closed = new AbortController();

  constructor(socketPath: string, service: { fullName: string }, method: Method<Request, Response>) {
    this.#socketPath = socketPath;
    this.#method = method;
    this.#connection = new Connection(socketPath, service, method);
    this.#responses = on(this.#connection.stream, "data", { close: ["end"], signal: this.closed });
  }

  /** Is aborted by `close`. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Queues a message. If the call has ended, the message is dropped, and `receive` throws the reason. */
  send(request: pb.DeepPartial<Request>): void {
    if (!this.closed.aborted) this.#connection.stream.write(this.#method.requestType.create(request));
  }

  /** Tells the daemon that no more messages follow. */
  finishSending(): void {
    this.#connection.stream.end();
  }

  /** Waits for the next whole response. Throws if the call ends first. */
  async receive(): Promise<Response> {
    const pieces: Buffer[] = [];
    let response = await this.#nextMessage();
    for (let piece = pieceOf(response); piece; piece = pieceOf(response)) {
      pieces.push(piece);
      response = await this.#nextMessage();
    }
    // The message after the pieces is only a shortened form of what they hold.
    return pieces.length > 0 ? this.#method.responseType.decode(Buffer.concat(pieces)) : response;
  }

  /** Disconnects, which makes the daemon end the run or session. `receive` then throws `reason`. */
  close(reason: unknown = new AnvilError("the call was closed")): void {
    if (this.closed.aborted) return;
    this.#closed.abort(reason);
    this.#connection.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  async #nextMessage(): Promise<Response> {
    // The monitor's timer also keeps Node running, for just as long as someone waits for a response.
    using _monitor = monitorDaemon(this.#socketPath, (error) => this.close(error));
    const next = await this.#responses.next().catch((error: ServiceError) => {
      throw this.closed.aborted ? this.closed.reason : fromStatus(error);
    });
    this.closed.throwIfAborted();
    if (next.done) throw connectionLost();
    this.#connection.unref();
    return next.value[0] as Response;
  }
}

function pieceOf(response: unknown): Buffer | undefined {
  const { event } = response as Partial<pb.RunStreamResponse | pb.SessionResponse>;
  return event?.$case === "piece" ? event.value : undefined;
}

/**
 * Pings the daemon until the result is disposed of, and calls `onSilence` if the daemon stops answering.
 *
 * It counts intervals rather than reading a clock, so a tool that blocks the event loop does not look like silence.
 */
function monitorDaemon(socketPath: string, onSilence: (error: AnvilError) => void): Disposable {
  let silentIntervals = 0;
  let ping: Connection<pb.PingRequest, pb.PingResponse> | undefined;
  const timer = setInterval(() => {
    silentIntervals += 1;
    if (silentIntervals > MAX_SILENT_INTERVALS) {
      onSilence(new UnavailableError(`the daemon on ${socketPath} does not answer; it may be stopped or stuck`));
    } else if (silentIntervals === 1) {
      ping?.close();
      ping = new Connection(socketPath, pb.SandboxDefinition, pb.SandboxDefinition.methods.ping);
      // An error counts as an answer: a daemon that is starting or stopping refuses pings, and still serves this call.
      ping.stream.on("status", () => {
        silentIntervals = 0;
      });
      ping.stream.end({}).resume();
    }
  }, PING_INTERVAL_MS);
  return {
    [Symbol.dispose]() {
      clearInterval(timer);
      ping?.close();
    },
  };
}
