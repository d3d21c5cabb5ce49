// Values on their way into a jail and out of it.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { BadInputError, TextValue, TimeDelta } from "anvil-sandbox";
import fc from "fast-check";
import { evaluate, serve } from "./support.js";

const { client, stop } = await serve();
const session = await client.session();
after(stop);

// No honest jail sends the hostile text below, so it goes straight to the installed decoder.
const decoder = new URL("values.js", import.meta.resolve("anvil-sandbox"));
const { decodeValue }: { decodeValue(text: string): unknown } = await import(decoder.href);

test("Python's values arrive exactly", async () => {
  await evaluate(session, "import datetime as dt, decimal, numpy");
  const cases: [string, unknown][] = [
    ["[2**53 - 1, 2**53, -(2**70) - 1]", [2 ** 53 - 1, 2n ** 53n, -(2n ** 70n) - 1n]],
    ["[float('nan'), -float('inf'), -0.0]", [Number.NaN, -Infinity, -0]],
    ["(b'\\xff', {1}, frozenset())", [Buffer.from([255]), new Set([1]), new Set()]],
    ["{(1, 2): 'a'}", new Map([[[1, 2], "a"]])],
    ["{'$': 'int'}", new Map([["$", "int"]])],
    ["decimal.Decimal('0.10')", new TextValue("decimal", "0.10")],
    ["dt.datetime(2026, 1, 2, 3, 4, 5, 6)", new TextValue("datetime", "2026-01-02T03:04:05.000006")],
    ["1 - 2j", new TextValue("complex", "(1-2j)")],
    ["-dt.timedelta(microseconds=1)", new TimeDelta(-1, 86399, 999999)],
    ["numpy.arange(2)", "array([0, 1])"],
  ];
  for (const [code, expected] of cases) assert.deepEqual(await evaluate(session, code), expected);
});

test("JavaScript's values arrive as the nearest Python type", async () => {
  const cases: [unknown, string][] = [
    [[undefined, 1, 1.5, 1n, 2 ** 60], "[None, 1, 1.5, 1, 1.152921504606847e+18]"],
    [new Date(1500), "datetime.datetime(1970, 1, 1, 0, 0, 1, 500000, tzinfo=datetime.timezone.utc)"],
    [new Map([[[1, new Set([2])], { $: 3 }]]), "{(1, frozenset({2})): {'$': 3}}"],
    [[new TextValue("decimal", "0.10"), new TimeDelta(1)], "[Decimal('0.10'), datetime.timedelta(days=1)]"],
  ];
  for (const [value, expected] of cases) {
    session.setVariables({ value });
    assert.equal(await evaluate(session, "repr(value)"), expected);
  }
});

test("any data comes back from a jail as it went in", async () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("\ud800", "constructor", "toJSON"));
  const bigint = fc.bigInt().filter((number) => !Number.isSafeInteger(Number(number)));
  const key = fc.oneof(text, bigint, fc.integer(), fc.constantFrom("$", "__proto__"));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(key, fc.double(), fc.boolean(), fc.constant(null), fc.uint8Array().map(Buffer.from)),
      fc.array(tie("value"), { maxLength: 4 }),
      fc.array(key).map((items) => new Set(items)),
      fc
        .array(
          fc.tuple(
            text.filter((it) => it !== "$"),
            tie("value"),
          ),
          { maxLength: 4 },
        )
        .map(Object.fromEntries),
      // A key that is no string keeps the dict from coming back as an object.
      fc.array(fc.tuple(key, tie("value")), { maxLength: 4 }).map((entries) => new Map([...entries, [0.5, 0]])),
    ),
  }));
  const property = fc.asyncProperty(value, async (sent) => {
    session.setVariables({ sent });
    assert.deepEqual(await evaluate(session, "sent"), sent);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a 5 MB value arrives whole", async () => {
  assert((await evaluate(session, "'ab' * 2_600_000")) === "ab".repeat(2_600_000));
  assert.deepEqual(await evaluate(session, "b'ab' * 2_600_000"), Buffer.alloc(5_200_000, "ab"));
});

test("a value that is not data is refused", async () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  for (const bad of [() => 1, Symbol(), new Error(), new Set([{}]), cycle, new Date(Number.NaN), Promise.resolve()]) {
    assert.throws(() => session.setVariables({ good: 1, bad }), BadInputError);
  }
  assert.equal(await evaluate(session, "'good' in dir()"), false);
});

test("a dict with the key __proto__ cannot change a prototype", async () => {
  const value = await evaluate(session, "{'__proto__': {'admin': True}}");
  assert.deepEqual(value, new Map([["__proto__", { admin: true }]]));
  assert.equal("admin" in Object.assign({}, value), false);
});

test("hostile text is refused", () => {
  const colliding = Array.from({ length: 200 }, (_, index) => ({ $: "int", hex: `${index + 1}${"0".repeat(16)}` }));
  const cases: [string, RegExp][] = [
    ["[".repeat(100_000) + "]".repeat(100_000), /nested too deeply/],
    [`[${"[],".repeat(6_000_000)}[]]`, /past the limit/],
    ['{"$": "constructor"}', /unknown type/],
    ['{"$": "int", "hex": ["1"]}', /malformed/],
    ['{"$": "date", "text": "\\u001b[2J"}', /malformed/],
    ['{"$": "tuple", "items": {"length": 1e9}}', /list is missing/],
    ['{"$": "dict", "keys": [1], "values": []}', /more keys than values/],
    ['{"$": "timedelta", "parts": [1, 2, {}]}', /malformed/],
    [JSON.stringify({ $: "set", items: colliding }), /collide/],
  ];
  for (const [text, message] of cases) assert.throws(() => decodeValue(text), message);
});
