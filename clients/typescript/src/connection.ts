// A gRPC connection to the daemon's socket, with grpc-js's default channel options.

import type { Socket } from "node:net";
import { CallCredentials, ChannelCredentials, Client, type ClientDuplexStream, type experimental } from "@grpc/grpc-js";
import type * as pb from "./proto.js";

/** A method of one of the generated service definitions. */
export interface Method<Request, Response> {
  name: string;
  requestType: pb.MessageFns<Request>;
  responseType: pb.MessageFns<Response>;
}

/**
 * Like `credentials.createInsecure()`, but keeps the socket, which grpc-js reveals nowhere else.
 *
 * No two of these are equal, so grpc-js shares no connection between channels. A channel to a restarted daemon then
 * does not inherit an older channel's failure.
 */
class PlainCredentials extends ChannelCredentials {
  socket: Socket | undefined;

  _isSecure(): boolean {
    return false;
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(): experimental.SecureConnector {
    return {
      connect: async (socket) => {
        this.socket = socket;
        return { socket, secure: false };
      },
      waitForReady: async () => {},
      getCallCredentials: () => CallCredentials.createEmpty(),
      destroy: () => {},
    };
  }
}

/** A connection that carries one call, so that a large upload or a queued run holds up no other call. */
export class Connection<Request, Response> {
  /** On the wire, a unary call is a stream of one message each way. So this serves for every kind of method. */
  readonly stream: ClientDuplexStream<Request, Response>;
  readonly #credentials = new PlainCredentials();
  readonly #client: Client;

  constructor(socketPath: string, service: { fullName: string }, method: Method<Request, Response>) {
    // grpc-js does not decode the target as a URL, so spaces and % need no escaping.
    this.#client = new Client(`unix:${socketPath}`, this.#credentials);
    this.stream = this.#client.makeBidiStreamRequest(
      `/${service.fullName}/${method.name}`,
      (request: Request) => encode(method.requestType, request),
      (bytes) => method.responseType.decode(bytes),
    );
    // Closing the connection makes the stream emit an error, possibly after its reader has gone.
    this.stream.on("error", () => {});
  }

  /** Lets Node exit while this connection is open. */
  unref(): void {
    this.#credentials.socket?.unref();
  }

  close(): void {
    this.stream.cancel();
    this.#client.close();
    // An orderly shutdown would wait for ever on a daemon that hangs.
    this.#credentials.socket?.destroy();
  }
}

export function encode<T>(type: pb.MessageFns<T>, message: T): Buffer {
  const bytes = type.encode(message).finish();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
