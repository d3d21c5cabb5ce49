// The client's errors. Code that fails or is blocked throws none of them: see `RunResult.outcome`.

import { type ServiceError, status } from "@grpc/grpc-js";

/** Anvil could not do what was asked. */
export class AnvilError extends Error {
  override name = "AnvilError";
}

/** The request was invalid, and nothing ran. */
export class BadInputError extends AnvilError {
  override name = "BadInputError";
}

/** There is no file at a path. */
export class FileNotFoundError extends BadInputError {
  override name = "FileNotFoundError";
  /** As in the errors of `node:fs`. */
  readonly code = "ENOENT";
}

/** The daemon's queue is full, or it has as many sessions as it allows. */
export class BusyError extends AnvilError {
  override name = "BusyError";
}

/** No daemon could be reached, or it went away. */
export class UnavailableError extends AnvilError {
  override name = "UnavailableError";
}

/** The session's jail has ended, and its variables are lost. The next step gets a fresh jail. */
export class SessionLostError extends AnvilError {
  override name = "SessionLostError";
}

export function sessionLost(reason: string): SessionLostError {
  return new SessionLostError(`${reason}. Its variables are gone; the next step gets a fresh jail`);
}

export function connectionLost(cause?: unknown): UnavailableError {
  return new UnavailableError("the connection to the daemon was lost; try again, or see `anvil status`", { cause });
}

/** Returns the error for a gRPC call that failed. Its `cause` is grpc-js's own error. */
export function fromStatus(cause: ServiceError): AnvilError {
  switch (cause.code) {
    case status.INVALID_ARGUMENT:
      return new BadInputError(cause.details, { cause });
    case status.OUT_OF_RANGE: {
      const advice = "pass a large stdin or variable as a file";
      return new BadInputError(`the request is too large; ${advice} (${cause.details})`, { cause });
    }
    case status.RESOURCE_EXHAUSTED:
      return new BusyError(cause.details, { cause });
    case status.UNAVAILABLE:
      return new UnavailableError(`the daemon is unavailable (${cause.details}); try again`, { cause });
    case status.CANCELLED:
      return connectionLost(cause);
    case status.PERMISSION_DENIED:
      return new AnvilError(`${cause.details}; ask the daemon's operator to list you`, { cause });
    default:
      return new AnvilError(cause.details || "the daemon ended the call", { cause });
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
