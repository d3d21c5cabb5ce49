// The options that runs and sessions share, and their conversion to request fields.

import type { Abortable } from "./abort.js";
import { BadInputError, messageOf } from "./errors.js";
import * as pb from "./proto.js";

/** A file's content, or a standard input. A string is encoded as UTF-8, and is never taken as a path. */
export type Content = string | Uint8Array;

/** The profile sets each limit's default and maximum. */
export interface JailOptions extends Partial<pb.Limits>, Abortable {
  /** The name of one of the daemon's profiles. */
  profile?: string;
  /** The capabilities to request. The profile decides whether each is granted. */
  capabilities?: readonly ("network" | "eval" | "process")[];
  /** The layers to turn off. The kernel still enforces the policy. */
  skip?: readonly ("precheck" | "hook")[];
  stdin?: Content;
  /** Environment variables. The code gets no others of yours, except for your time zone. */
  env?: Readonly<Record<string, string>>;
  /** Makes Python's `random` and numpy repeatable. */
  seed?: number;
  /** How much of stdout, and of stderr, `forModel()` keeps. */
  modelCharacters?: number;
}

const LIMIT_NAMES = Object.keys(pb.Limits.create());

/** Converts `options` to the fields that `RunRequest` and `OpenSession` share. */
export function requestFields(options: Omit<JailOptions, "signal">) {
  const { profile, capabilities, skip, stdin, env, seed, modelCharacters, ...limits } = options;
  refuseUnknown(limits, LIMIT_NAMES);
  if (seed !== undefined && !(Number.isSafeInteger(seed) && seed >= 0)) {
    throw new BadInputError("`seed` must be an integer from 0 to 2 ** 53 - 1");
  }
  return {
    profile,
    capabilities: stringList("capabilities", capabilities),
    skip: stringList("skip", skip),
    stdin: toBytes("`stdin`", stdin ?? ""),
    env: stringMap("env", env),
    seed,
    forModel: { outputCharacters: modelCharacters },
    limits,
    timeZone: process.env.TZ ?? hostTimeZone(),
  };
}

let cachedTimeZone: string | undefined;

/** The daemon may have been started in another time zone than this process's. */
function hostTimeZone(): string {
  cachedTimeZone ??= Intl.DateTimeFormat().resolvedOptions().timeZone;
  return cachedTimeZone;
}

/** JavaScript would ignore a misspelt option, and the code would then run without the limit that was meant. */
export function refuseUnknown(options: object, known: string[] = []): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  const similar = known.find((name) => name.startsWith(unknown.slice(0, 4)));
  throw new BadInputError(`there is no option \`${unknown}\`${similar ? `; did you mean \`${similar}\`?` : ""}`);
}

/** Builds a message and encodes it once, so that a bad field is refused here rather than ending a stream. */
export function checkedMessage<T>(type: pb.MessageFns<T>, fields: pb.DeepPartial<T>): T {
  try {
    const message = type.create(fields);
    type.encode(message);
    return message;
  } catch (cause) {
    throw new BadInputError(`an option has a bad value: ${messageOf(cause)}`, { cause });
  }
}

export function checkedString(name: string, value: string): string {
  if (typeof value !== "string") throw new BadInputError(`\`${name}\` must be a string`);
  return value;
}

export function stringList(name: string, list: readonly string[] = []): string[] {
  if (!Array.isArray(list) || list.some((item) => typeof item !== "string")) {
    throw new BadInputError(`\`${name}\` must be an array of strings`);
  }
  return [...list];
}

export function stringMap(name: string, record: Readonly<Record<string, string>> = {}): Map<string, string> {
  return new Map(Object.entries(record).map(([key, value]) => [key, checkedString(`${name}.${key}`, value)]));
}

/** Returns a copy, so that the caller may go on to change its own bytes. */
export function toBytes(what: string, content: Content): Buffer {
  if (typeof content === "string") return Buffer.from(content);
  if (content instanceof Uint8Array) return Buffer.from(content);
  throw new BadInputError(`${what} must be a string or a Uint8Array`);
}
