// Helpers for `AbortSignal`.

import { addAbortListener } from "node:events";

export interface Abortable {
  /** Makes the call reject with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Calls `listener` when `signal` is aborted, or soon if it already is. Disposing of the result removes the listener. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): Disposable | undefined {
  return signal && addAbortListener(signal, listener);
}

/** Waits for `work`, but rejects as soon as `signal` is aborted. That does not stop the work. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let listener: Disposable | undefined;
  try {
    return await new Promise<T>((resolve, reject) => {
      listener = onAbort(signal, () => reject(signal?.reason));
      work.then(resolve, reject);
    });
  } finally {
    listener?.[Symbol.dispose]();
  }
}
