// Runs, checks, diffs and merges.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { chmodSync, readFileSync, truncateSync } from "node:fs";
import { basename, join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { BadInputError, FileNotFoundError, type RunOptions } from "anvil-sandbox";
import { anvil, directoryWith, eventually, ORDERS, PRICES, SLEEP, serve } from "./support.js";

const { client, socket, stop } = await serve();
after(stop);

test("a run takes and returns files of any size", async () => {
  const big = randomBytes(12_000_000);
  const code = `
import sys
open('out', 'wb').write(open('big', 'rb').read()[::-1])
print(open('t').read(), sys.argv[1], len(open('d/a.csv').readlines()), len(open('b.csv').readlines()), open('e').read())`;
  const files = { big, t: "æ", "d/a.csv": { path: ORDERS }, "b.csv": pathToFileURL(ORDERS), e: new Uint8Array() };
  const result = await client.run(code, { files, args: ["x"] });
  assert.deepEqual([result.outcome, result.ok, result.stdout, result.exitCode], ["ok", true, "æ x 501 501 \n", 0]);
  assert(result.files.get("out")?.equals(big.reverse()));
  assert.deepEqual([result.artifacts[0]?.change, result.artifacts[0]?.size], ["created", big.length]);
});

test("paths of files and directories are expanded as the command does", async () => {
  const directory = directoryWith({ "a.txt": "a", "sub/b.sh": "b", ".env": "secret" });
  chmodSync(join(directory, "sub/b.sh"), 0o755);
  const code = "import pathlib\nfor p in sorted(pathlib.Path().rglob('*.*')): print(p, bool(p.stat().st_mode & 0o100))";
  const name = basename(directory);
  const result = await client.run(code, { files: [directory, pathToFileURL(ORDERS)] });
  assert.equal(result.stdout, `${name}/a.txt False\n${name}/sub/b.sh True\norders.csv False\n`);
  assert.match(result.notices.join(), /hidden/);
  assert.match((await client.run(code, { files: [directory], hidden: true })).stdout, /\.env/);
  await assert.rejects(client.run(code, { files: [join(directory, "none")] }), BadInputError);
});

test("a file's name from the jail is only ever a key", async () => {
  const result = await client.run("for name in ['__proto__', 'constructor', '\\ufeffa']: open(name, 'w').write(name)");
  assert.deepEqual([...result.files.keys()].sort(), ["__proto__", "constructor", "\ufeffa"]);
  assert.equal(result.files.get("__proto__")?.toString(), "__proto__");
});

test("options reach the code", async () => {
  const code =
    "import os, random, sys, time; print(sys.stdin.read(), os.environ['A'], time.tzname[0], random.random())";
  process.env.TZ = "Asia/Tokyo";
  const result = await client.run(code, { stdin: "in", env: { A: "b" }, seed: 1 });
  delete process.env.TZ;
  assert.equal(result.stdout, "in b JST 0.13436424411240122\n");
  assert((await client.run("print('x' * 5000)", { modelCharacters: 100 })).forModel().length < 300);
  assert.equal((await client.run("pass")).forModel(), "(no output)\n");
});

test("refusals and limits are results", async () => {
  for (const { outcome, ok, denials } of [await client.run("\nimport socket"), await client.check("\nimport socket")]) {
    assert.deepEqual([outcome, ok, denials[0]?.line, denials[0]?.target], ["blocked", false, 2, "socket"]);
  }
  assert((await client.run("eval('1')", { capabilities: ["eval"] })).capabilities[0]?.granted);
  assert.equal((await client.run("while 1: pass", { cpuSeconds: 0.2 })).outcome, "cpu_limit");
  assert.equal(JSON.parse(JSON.stringify(await client.run("1 / 0"))).outcome, "error");
});

test("output is live, and a signal ends the run", async () => {
  const controller = new AbortController();
  const printed: string[] = [];
  const onStdout = (text: string) => {
    printed.push(text);
    controller.abort(new Error("enough"));
  };
  const run = client.run(`print('é', end='', flush=True); ${SLEEP}`, { onStdout, signal: controller.signal });
  await assert.rejects(run, /enough/);
  assert.deepEqual(printed, ["é"]);
  await eventually(async () => JSON.parse(await anvil("status", "--json", "--socket", socket)).running === 0);
});

test("every call refuses a signal that is already aborted", async () => {
  const signal = AbortSignal.abort();
  const calls = [
    () => client.run("1", { signal }),
    () => client.check("1", { signal }),
    () => client.diff(ORDERS, ORDERS, { signal }),
    () => client.merge(ORDERS, ORDERS, { signal }),
    () => client.session({ signal }),
  ];
  for (const call of calls) await assert.rejects(call, { name: "AbortError" });
});

test("5 MB of stdout arrives whole", async () => {
  const expected = "é".repeat(2_600_000);
  let live = "";
  const onStdout = (text: string) => {
    live += text;
  };
  const result = await client.run("print('é' * 2_600_000, end='')", { outputMb: 12, onStdout });
  assert(result.stdout === expected && live === expected);
});

test("many runs share a client", async () => {
  const numbers = Array.from({ length: 24 }, (_, number) => number);
  const results = await Promise.all(numbers.map((number) => client.run(`print(${number})`)));
  assert.deepEqual(
    results.map(({ stdout }) => Number(stdout)),
    numbers,
  );
});

test("outputs are compared with inputs", async () => {
  const code = "open('new.csv', 'w').write('a,b\\n1,2\\n3,5\\n')";
  const files = { "t.csv": "a,b\n1,2\n3,4\n", "u.csv": "x\n" };
  const [diff] = (await client.run(code, { files })).diffs;
  const change = diff?.sheets[0]?.edits[0]?.cells[0];
  assert.deepEqual([diff?.old?.name, change?.new?.address, change?.new?.value], ["t.csv", "B3", "5"]);
  for (const against of ["u.csv", { "new.csv": "u.csv" }]) {
    assert.equal((await client.run(code, { files, diff: against })).diffs[0]?.old?.name, "u.csv");
  }
  assert.deepEqual((await client.run(code, { files, diff: false })).diffs, []);
  assert((await client.diff(ORDERS, { name: "copy.csv", content: readFileSync(ORDERS) })).same);
  const [old, edited] = [1, 2].map((cell) => ({ name: "t.txt", content: `a|b\nx|${cell}\n` }));
  assert(old && edited);
  assert.equal((await client.diff(old, edited, { delimiter: "|" })).summary?.cellsChanged, 1);
});

test("edits are merged into the original", async () => {
  const original = { name: "t.csv", content: "a;b;c\r\n007;1;2\r\n008;3;4\r\n" };
  const edited = { name: "t.csv", content: "a,b,c\n7,5,2\n8,3,6\n" };
  const { content, diff } = await client.merge(original, edited);
  assert.equal(content?.toString(), "a;b;c\r\n007;5;2\r\n008;3;6\r\n");
  const ids = diff.merge?.groups.slice(0, 1).map(({ id }) => id);
  assert.match(String((await client.merge(original, edited, { only: ids })).content), /007;5;2\r\n008;3;4/);
  assert.match(String((await client.merge(original, edited, { exclude: ids })).content), /007;1;2\r\n008;3;6/);
  const other = await client.merge(original, { name: "t.csv", content: "x\nsummary\n" });
  assert.equal(other.content, undefined);
  assert.match(`${other.diff.merge?.reason}`, /different table/);
});

test("a run returns its outputs as written and merged", async () => {
  const code = "import openpyxl; b = openpyxl.load_workbook('b.xlsx'); b.active['B2'] = 1; b.save('b.xlsx')";
  const { files, merged, diffs } = await client.run(code, { files: { "b.xlsx": { path: PRICES } }, merge: true });
  assert.deepEqual([diffs[0]?.merge?.merged, diffs[0]?.new?.size], [true, merged.get("b.xlsx")?.length]);
  assert.notDeepEqual(files.get("b.xlsx"), merged.get("b.xlsx"));
});

test("bad input gets an error that says what is wrong", async () => {
  const huge = join(directoryWith({ huge: "" }), "huge");
  truncateSync(huge, 2 ** 40);
  const cases: [unknown, RegExp][] = [
    [{ files: { "../x": "" } }, /contains '\.\.'/],
    [{ files: { "": "" } }, /name is empty/],
    [{ files: { x: 1 } }, /string or a Uint8Array/],
    [{ files: "orders.csv" }, /array of paths/],
    [{ files: { x: { path: directoryWith() } } }, /not a regular file/],
    [{ files: { x: { path: huge } } }, /1024 MB/],
    [{ profile: "lax" }, /there are: default, strict/],
    [{ timeout: 1 }, /no option `timeout`; did you mean `timeoutSeconds`/],
    [{ timeoutSeconds: Number.NaN }, /timeout/],
    [{ threads: -1 }, /bad value/],
    [{ seed: 0.5 }, /seed/],
    [{ args: "a b" }, /array of strings/],
    [{ env: { A: 1 } }, /env\.A/],
  ];
  for (const [options, message] of cases) {
    await assert.rejects(client.run("1", options as RunOptions), { name: "BadInputError", message });
  }
  await assert.rejects(client.run(" "), { name: "BadInputError", message: /No code was received/ });
  await assert.rejects(client.run("1", { files: { x: { path: `${huge}.none` } } }), FileNotFoundError);
  await assert.rejects(client.run("1", { files: [`${huge}.none`] }), FileNotFoundError);
  await assert.rejects(client.run("1", { stdin: Buffer.alloc(20 << 20) }), { message: /stdin or variable as a file/ });
  await assert.rejects(client.diff(huge, ORDERS), { name: "BadInputError", message: /16 MB/ });
  const half = { name: "half", content: Buffer.alloc(9 << 20) };
  await assert.rejects(client.diff(half, half), { name: "BadInputError", message: /16 MB/ });
});
