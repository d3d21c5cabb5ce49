// The client's record of a session: its inputs, its steps and its files. A fresh jail and `anvil save` start from it.

import type { Input } from "./inputs.js";
import * as pb from "./proto.js";

/** What a mark remembers besides the files, which the daemon sends back on a restore. */
export interface HistoryMark {
  inputs: Map<string, Input>;
  directories: pb.SavedDirectory[];
  steps: pb.SavedStep[];
}

export class History {
  /** The working directory, as of the last step. */
  readonly files = new Map<string, pb.File>();
  /** Counts the changes to the files by steps, edits and restores. */
  changeCount = 0;
  readonly #start = process.cwd();
  #inputs = new Map<string, Input>();
  #directories: pb.SavedDirectory[] = [];
  #steps: pb.SavedStep[] = [];

  addInputs(inputs: Input[], directories: pb.SavedDirectory[]): void {
    for (const input of inputs) {
      // An earlier step that wrote this file, and perhaps failed, is no longer the last to have done so.
      if (this.files.has(input.file.path)) this.recordStep({ editedPath: input.file.path });
      this.#inputs.set(input.file.path, input);
      this.files.set(input.file.path, input.file);
    }
    const kept = this.#directories.filter((old) => !directories.some(({ name }) => name === old.name));
    this.#directories = [...kept, ...directories];
  }

  recordWrite(file: pb.File): void {
    this.applyChanges([file], []);
    this.recordStep({ editedPath: file.path });
  }

  recordDelete(path: string): void {
    const isDeleted = (name: string) => name === path || name.startsWith(`${path}/`);
    this.applyChanges([], [...this.files.keys()].filter(isDeleted));
    this.recordStep({ editedPath: path });
  }

  recordStep(step: Partial<pb.SavedStep>): void {
    // Only the last step's output is stored, so a long session need not hold on to the rest.
    const previous = step.result && this.#steps.findLast(({ result }) => result);
    if (previous?.result) {
      const result = { ...previous.result, stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) };
      // A mark may share the old object, and would then need its output again.
      this.#steps[this.#steps.lastIndexOf(previous)] = { ...previous, result };
    }
    this.#steps.push(pb.SavedStep.create({ ...step, result: step.result && { ...step.result, forModel: undefined } }));
  }

  applyChanges(written: Iterable<pb.File>, deleted: string[]): void {
    for (const path of deleted) {
      this.files.delete(path);
      this.changeCount++;
    }
    for (const file of written) {
      this.files.set(file.path, file);
      this.changeCount++;
    }
  }

  mark(): HistoryMark {
    return { inputs: new Map(this.#inputs), directories: this.#directories, steps: [...this.#steps] };
  }

  restore(mark: HistoryMark): void {
    this.#inputs = new Map(mark.inputs);
    this.#directories = mark.directories;
    this.#steps = [...mark.steps];
  }

  toSavedSession(profile: string): pb.SavedSession {
    const isOutput = (file: pb.File) => {
      const input = this.#inputs.get(file.path)?.file;
      return !input?.content.equals(file.content) || input.executable !== file.executable;
    };
    return {
      profile,
      inputs: [...this.#inputs.values()],
      directories: this.#directories,
      start: this.#start,
      steps: this.#steps,
      outputs: [...this.files.values()].filter(isOutput),
      deleted: [...this.#inputs.keys()].filter((path) => !this.files.has(path)),
    };
  }
}
