// Passes live output to the caller's callbacks, as text.

import { StringDecoder } from "node:string_decoder";

export interface OutputCallbacks {
  /** Gets stdout as it is printed. The text is untrusted. */
  onStdout?: ((text: string) => void) | undefined;
  /** Gets stderr as it is printed. The text is untrusted. */
  onStderr?: ((text: string) => void) | undefined;
}

export class LiveOutput {
  readonly #callbacks;
  // A character's bytes may be split between two messages.
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };

  constructor({ onStdout, onStderr }: OutputCallbacks) {
    this.#callbacks = { stdout: onStdout, stderr: onStderr };
  }

  write(stream: "stdout" | "stderr", bytes: Buffer): void {
    const text = this.#callbacks[stream] && this.#decoders[stream].write(bytes);
    if (text) this.#callbacks[stream]?.(text);
  }
}
