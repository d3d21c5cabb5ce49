// Converts between JavaScript values and the JSON that docs/api.md describes. Text from a jail may be hostile.

// These limits are the jail's own, in _anvil/values.py.
const MAX_BYTES = 128 << 20;
const MAX_ITEMS = 10_000_000;
const MAX_DEPTH = 64;
const MAX_EQUAL_HASHES = 100;

/** A Python value that no JavaScript type holds exactly, as the text that Python writes for it. */
export class TextValue {
  constructor(
    readonly type: "complex" | "decimal" | "datetime" | "date" | "time",
    readonly text: string,
  ) {}

  toString(): string {
    return this.text;
  }
}

/** Python's `timedelta`. */
export class TimeDelta {
  constructor(
    readonly days: number,
    readonly seconds = 0,
    readonly microseconds = 0,
  ) {}
}

/** A value that came from a jail. */
export type Value =
  | null
  | boolean
  | number
  | bigint
  | string
  | Buffer
  | TextValue
  | TimeDelta
  | Value[]
  | Set<Value>
  | Map<Value, Value>
  | { [key: string]: Value };

/** Encodes a value that enters the jail. Throws a `TypeError` if it is not data, and a `RangeError` if it is too large. */
export function encodeValue(value: unknown): string {
  const text = JSON.stringify(toJson(value, 0, false));
  checkSize(text);
  return text;
}

/** Throws if `text` is too large, or is not something that the jail's encoder could have made. */
export function decodeValue(text: string): Value {
  checkSize(text);
  return fromJson(JSON.parse(text), 0);
}

/** Estimates the number of items without parsing, because that many small objects could use up the heap. */
function checkSize(text: string): void {
  let items = 0;
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (character === "," || character === "[" || character === "{") items++;
  }
  if (items > MAX_ITEMS || Buffer.byteLength(text) > MAX_BYTES) {
    throw new RangeError(`the value is past the limit of ${MAX_BYTES >> 20} MB and ${MAX_ITEMS} items; use a file`);
  }
}

/** With `isKey`, the value is a dict's key or a set's member, and so must become a type that Python can hash. */
function toJson(value: unknown, depth: number, isKey: boolean): unknown {
  if (value === null || value === undefined) return null;
  if (typeof value === "boolean" || typeof value === "string") return value;
  if (typeof value === "number") return numberToJson(value);
  if (typeof value === "bigint") return { $: "int", hex: value.toString(16) };
  if (value instanceof Uint8Array) return { $: "bytes", base64: Buffer.from(value).toString("base64") };
  if (value instanceof Date) return { $: "datetime", text: value.toISOString().replace("Z", "+00:00") };
  if (value instanceof TextValue) return { $: value.type, text: value.text };
  if (value instanceof TimeDelta) return { $: "timedelta", parts: [value.days, value.seconds, value.microseconds] };
  if (depth === MAX_DEPTH) {
    throw new TypeError(`a value that holds itself, or is over ${MAX_DEPTH} levels deep, cannot be copied`);
  }
  const all = (items: Iterable<unknown>, areKeys: boolean) =>
    Array.from(items, (item) => toJson(item, depth + 1, areKeys));
  if (Array.isArray(value)) return isKey ? { $: "tuple", items: all(value, true) } : all(value, false);
  if (value instanceof Set) return { $: isKey ? "frozenset" : "set", items: all(value, true) };
  if (!(value instanceof Map || isPlainObject(value))) {
    const type = Object(value).constructor?.name;
    throw new TypeError(`an object of type ${type} cannot be copied into the jail; convert it to plain data first`);
  }
  if (isKey) throw new TypeError("an object or a Map cannot be a Map's key or a Set's member in Python");
  if (value instanceof Map) return { $: "dict", keys: all(value.keys(), true), values: all(value.values(), false) };
  if (Object.hasOwn(value, "$")) return toJson(new Map(Object.entries(value)), depth, false);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, toJson(item, depth + 1, false)]));
}

function numberToJson(value: number): unknown {
  if (Object.is(value, -0)) return { $: "float", text: "-0.0" };
  // Python would read a larger number as an exact integer, although its last digits have been rounded.
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : { $: "float", text: String(value) };
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

function fromJson(json: unknown, depth: number): Value {
  if (typeof json !== "object" || json === null) return json as Value;
  if (depth > MAX_DEPTH) throw new RangeError("the value is nested too deeply");
  if (Array.isArray(json)) return listFromJson(json, depth);
  const fields = json as Record<string, unknown>;
  if (Object.hasOwn(fields, "$")) return taggedFromJson(fields, depth);
  const entries = Object.entries(fields).map(([key, item]) => [key, fromJson(item, depth + 1)] as const);
  // On an object, this key would replace a prototype as soon as the caller copied or merged it.
  return Object.hasOwn(fields, "__proto__") ? new Map(entries) : Object.fromEntries(entries);
}

function listFromJson(json: unknown, depth: number): Value[] {
  if (!Array.isArray(json)) throw new TypeError("a list is missing");
  return json.map((item) => fromJson(item, depth + 1));
}

function taggedFromJson(fields: Record<string, unknown>, depth: number): Value {
  switch (fields.$) {
    case "int": {
      const hex = textMatching(fields.hex, /^-?(0x)?[0-9a-f]+$/);
      const magnitude = BigInt(`0x${hex.replace(/^-?(0x)?/, "")}`);
      return hex.startsWith("-") ? -magnitude : magnitude;
    }
    case "float":
      return Number(textMatching(fields.text, /^(-?inf|nan)$/).replace("inf", "Infinity"));
    case "bytes":
      return Buffer.from(textMatching(fields.base64, /^[A-Za-z0-9+/]*={0,2}$/), "base64");
    case "complex":
    case "decimal":
    case "datetime":
    case "date":
    case "time":
      return new TextValue(fields.$, textMatching(fields.text, /^[\w.:()+-]+$/));
    case "timedelta": {
      const parts = listFromJson(fields.parts, depth);
      if (parts.length !== 3 || !parts.every(Number.isSafeInteger)) throw new TypeError("a timedelta is malformed");
      return new TimeDelta(...(parts as [number, number, number]));
    }
    case "tuple":
      return listFromJson(fields.items, depth);
    case "set":
    case "frozenset":
      return new Set(checkCollisions(listFromJson(fields.items, depth)));
    case "dict": {
      const keys = checkCollisions(listFromJson(fields.keys, depth));
      const values = listFromJson(fields.values, depth);
      if (keys.length !== values.length) throw new TypeError("a dict has more keys than values, or fewer");
      return new Map(keys.map((key, index) => [key, values[index] as Value]));
    }
    default:
      throw new TypeError("the value has an unknown type");
  }
}

function textMatching(text: unknown, pattern: RegExp): string {
  if (typeof text !== "string" || !pattern.test(text)) throw new TypeError("a value's text is malformed");
  return text;
}

/** V8 hashes only the lowest 64 bits of a bigint. A Set or Map of many that share those takes quadratic time. */
function checkCollisions(keys: Value[]): Value[] {
  const counts = new Map<string, number>();
  for (const key of keys) {
    if (typeof key !== "bigint") continue;
    const lowBits = String(BigInt.asUintN(64, key));
    const count = (counts.get(lowBits) ?? 0) + 1;
    if (count > MAX_EQUAL_HASHES) throw new RangeError("the value's keys collide");
    counts.set(lowBits, count);
  }
  return keys;
}
