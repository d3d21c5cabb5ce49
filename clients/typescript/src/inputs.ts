// Reads the files that the caller gives to a run, a session, a diff or a merge.

import { constants, readFile, realpath, stat } from "node:fs/promises";
import { basename, posix } from "node:path";
import { fileURLToPath } from "node:url";
import { type Abortable, unlessAborted } from "./abort.js";
import type { AnvilCommand, InputList } from "./command.js";
import { type Daemon, methods } from "./daemon.js";
import { BadInputError, FileNotFoundError, messageOf } from "./errors.js";
import { type Content, toBytes } from "./options.js";
import type * as pb from "./proto.js";

/** If the files on disk total more than this, we ask the daemon whether they fit the jail before reading them. */
const SIZE_CHECK_BYTES = 64 << 20;

/** A file's content, or where to read it from. */
export type Source = Content | URL | { path: string };

/** The paths of files and directories, or a source for each name in the jail. */
export type Files = readonly (string | URL)[] | Readonly<Record<string, Source>> | ReadonlyMap<string, Source>;

/** One side of a diff or a merge: a path, or a name with its content. */
export type DiffInput = string | URL | { name: string; content: Content };

export interface InputOptions extends Abortable {
  /** Also take the hidden entries of the directories in `files`. */
  hidden?: boolean;
}

export interface Input extends pb.SavedInput {
  file: pb.File;
}

export interface Inputs extends Omit<InputList, "files"> {
  files: Input[];
}

/** Returns a name and a source for each file, without reading any. */
export async function listSources(command: AnvilCommand, files: Files, { hidden = false, signal }: InputOptions) {
  if (typeof files !== "object" || files === null || files instanceof URL) {
    throw new BadInputError("`files` must be an array of paths, or map names to content");
  }
  if (!Array.isArray(files) || files.length === 0) {
    const sources: [string, Source][] = files instanceof Map ? [...files] : Object.entries(files);
    return { sources, directories: [], empty_directories: [], notices: [] };
  }
  const paths = files.map(toPath);
  // The command's error would not say that a file is missing in a form that a program can read.
  for (const path of paths) await reading(path, stat(path));
  const { files: listed, ...rest } = await unlessAborted(command.listInputs(paths, hidden), signal);
  return { sources: listed.map(({ name, origin }): [string, Source] => [name, { path: origin }]), ...rest };
}

/** Reads `files`. Large files that pass the disk limit of `jail` are refused unread. */
export async function readInputs(
  daemon: Daemon,
  jail: Pick<pb.RunRequest, "profile" | "limits">,
  files: Files,
  options: InputOptions,
): Promise<Inputs> {
  const { sources, ...rest } = await listSources(daemon.command, files, options);
  let inputBytes = 0;
  for (const [, source] of sources) inputBytes += await sizeOnDisk(source);
  if (inputBytes > SIZE_CHECK_BYTES) {
    const request = { code: "pass", profile: jail.profile, limits: jail.limits, inputBytes };
    await daemon.call(methods.check, request, options.signal);
  }
  const inputs: Input[] = [];
  for (const [name, source] of sources) {
    options.signal?.throwIfAborted();
    inputs.push(await readInput(name, source));
  }
  return { files: inputs, ...rest };
}

export async function readDiffInput(input: DiffInput, maxMb: number): Promise<pb.File> {
  const [name, source]: [string, Source] =
    typeof input === "string" || input instanceof URL
      ? [basename(toPath(input)), { path: toPath(input) }]
      : [input.name, input.content];
  if ((await sizeOnDisk(source)) > maxMb * 2 ** 20) {
    throw new BadInputError(`${name} is larger than the limit of ${maxMb} MB`);
  }
  return (await readInput(name, source)).file;
}

/** The daemon reports `./a//b` as `a/b`, so the client's records must too. A `..` is left for the daemon to refuse. */
export function normalName(name: string): string {
  return name.split("/").includes("..") ? name : posix.normalize(name).replace(/(.)\/$/, "$1");
}

async function readInput(name: string, source: Source): Promise<Input> {
  // In a stream, a piece with no name would continue the previous file.
  if (!name) throw new BadInputError("a file's name is empty");
  const path = pathOf(source);
  if (path === undefined) {
    const content = toBytes(`the content of ${name}`, source as Content);
    return { file: { path: normalName(name), content, executable: false }, origin: "" };
  }
  const [content, { mode }, origin] = await reading(path, Promise.all([readFile(path), stat(path), realpath(path)]));
  return { file: { path: normalName(name), content, executable: (mode & constants.S_IXUSR) !== 0 }, origin };
}

async function sizeOnDisk(source: Source): Promise<number> {
  const path = pathOf(source);
  if (path === undefined) return 0;
  const stats = await reading(path, stat(path));
  if (!stats.isFile()) throw new BadInputError(`${path} is not a regular file; give a directory in an array of paths`);
  return stats.size;
}

function reading<T>(path: string, work: Promise<T>): Promise<T> {
  return work.catch((cause: NodeJS.ErrnoException) => {
    if (cause.code === "ENOENT") throw new FileNotFoundError(`${path} does not exist`, { cause });
    throw new BadInputError(`cannot read ${path}: ${messageOf(cause)}`, { cause });
  });
}

function pathOf(source: Source): string | undefined {
  if (source instanceof URL) return toPath(source);
  return typeof source === "object" && source !== null && "path" in source ? toPath(source.path) : undefined;
}

function toPath(path: string | URL): string {
  if (typeof path === "string") return path;
  if (path instanceof URL && path.protocol === "file:") return fileURLToPath(path);
  throw new BadInputError("a path must be a string or a file: URL");
}
