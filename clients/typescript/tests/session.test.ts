// Steps, interrupts, marks, commands and files, and recovery after a lost state.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { BadInputError, FileNotFoundError } from "anvil-sandbox";
import { deferred, evaluate, eventually, SLEEP, serve } from "./support.js";

const { client, stop } = await serve();
after(stop);

const CRASH = "import os; os._exit(1)";

test("a session keeps its variables and files, and steps take turns", async () => {
  await using session = await client.session({ files: { "./a.txt": "1" }, variables: { total: 0 } });
  const steps = await Promise.all([1, 2, 3].map((number) => session.run(`total = total * 10 + ${number}`)));
  assert.deepEqual(
    steps.map(({ value }) => value),
    [1, 12, 123],
  );
  const step = await session.run("import os; os.rename('a.txt', 'b.txt'); print('moved'); total");
  assert.deepEqual([step.forModel().startsWith("moved\nvalue: 123\n"), step.deleted], [true, ["a.txt"]]);
  assert.deepEqual(session.files, new Map([["b.txt", Buffer.from("1")]]));
  assert(session.imports.includes("json"));
});

test("a killed step is rolled back", async () => {
  await using session = await client.session({ variables: { rows: [1] } });
  const step = await session.run(`rows.clear(); open('a', 'w').close(); ${CRASH}`);
  assert.deepEqual([step.rolledBack, step.stateLost, session.files.size], [true, false, 0]);
  assert.deepEqual(await evaluate(session, "rows"), [1]);
});

test("after a lost state, a fresh jail has the files, the tools and the caller's variables", async () => {
  const options = { files: { in: "i" }, variables: { given: 1 }, tools: { two: () => 2 } };
  await using session = await client.session({ ...options, rollback: "never" });
  await evaluate(session, "own = 1; open('out', 'w').write('o')");
  assert((await session.run(CRASH)).stateLost);
  assert(await session.exists("out"));
  const code = "[open('in').read(), open('out').read(), given, two(), 'own' in dir()]";
  assert.deepEqual(await evaluate(session, code), ["i", "o", 1, 2, false]);
});

test("a refused or blocked step loses no variable", async () => {
  await using session = await client.session({ variables: { x: 1 } });
  await assert.rejects(session.run(" "), BadInputError);
  await assert.rejects(session.run("1", { timeoutSeconds: -1 }), BadInputError);
  assert.equal((await session.run("import socket")).outcome, "blocked");
  await assert.rejects(session.addFiles({ good: "g", "../bad": "b" }), BadInputError);
  assert.deepEqual(await evaluate(session, "[x, open('good').read()]"), [1, "g"]);
  assert.deepEqual([...session.files.keys()], ["good"]);
});

test("a signal interrupts the step, and the session keeps its state", async () => {
  const [running, waiting] = [new AbortController(), new AbortController()];
  const started = deferred<string>();
  await using session = await client.session({ onStdout: started.resolve });
  const step = session.run(`x = 1; print('go', end='', flush=True); ${SLEEP}`, { signal: running.signal });
  const queued = session.run("x = 2", { signal: waiting.signal });
  assert.equal(await started.promise, "go");
  waiting.abort();
  await assert.rejects(queued, { name: "AbortError" });
  running.abort();
  await assert.rejects(step, { name: "AbortError" });
  assert.equal(await evaluate(session, "x"), 1);
});

test("a signal that comes as the step is sent interrupts only that step", async () => {
  await using session = await client.session({ variables: { x: 1 } });
  for (let delay = 0; delay < 10; delay++) {
    await assert.rejects(session.run(SLEEP, { signal: AbortSignal.timeout(delay) }), { name: "TimeoutError" });
    assert.equal(await evaluate(session, "x"), 1);
  }
});

test("the signal that opened a session has no hold on it", async () => {
  const controller = new AbortController();
  await using session = await client.session({ signal: controller.signal });
  await evaluate(session, "x = 1");
  controller.abort();
  assert.equal(await evaluate(session, "x"), 1);
});

test("an output callback that throws interrupts the step", async () => {
  await using session = await client.session({ onStderr: () => assert.fail("from the callback") });
  await assert.rejects(session.run(`import sys; x = 1; print(x, file=sys.stderr); ${SLEEP}`), /from the callback/);
  assert.equal(await evaluate(session, "x"), 1);
});

test("exists does not wait for the step, and interrupt ends it", async () => {
  await using session = await client.session();
  const step = session.run(`open('ready', 'w').close(); ${SLEEP}`);
  await eventually(() => session.exists("ready"));
  assert.equal(await session.exists("other"), false);
  session.interrupt();
  assert.equal((await step).outcome, "cancelled");
});

test("a mark can be restored any number of times", async () => {
  await using session = await client.session({ files: { a: "1" }, variables: { x: 1 } });
  const mark = await session.checkpoint();
  for (const _ of [1, 2]) {
    session.setVariables({ x: 2, y: 2 });
    await session.addFiles({ b: "2" });
    await evaluate(session, "open('a', 'w').write('2')");
    session.setVariables({ x: 3 });
    await session.restore(mark);
    assert.deepEqual(session.files, new Map([["a", Buffer.from("1")]]));
    assert.deepEqual(await evaluate(session, "[x, 'y' in dir()]"), [1, false]);
  }
  await using other = await client.session();
  await assert.rejects(other.restore(mark), { name: "BadInputError", message: /not from this session/ });
});

test("files can be written, read, listed and deleted", async () => {
  await using session = await client.session();
  const big = Buffer.alloc(5_000_000, "ab");
  await session.writeFile("d/big", big);
  await session.writeFile("dd", "");
  assert((await session.readFile("d/big")).equals(big));
  assert.deepEqual(await session.listFiles("d"), new Map([["d/big", big.length]]));
  await session.deleteFile("./d/");
  assert.deepEqual([await session.listFiles(), [...session.files.keys()]], [new Map([["dd", 0]]), ["dd"]]);
  await assert.rejects(session.readFile("d/big"), FileNotFoundError);
  await assert.rejects(session.deleteFile("d"), { code: "ENOENT" });
  await assert.rejects(session.writeFile("../x", ""), BadInputError);
});

test("a command is a step", async () => {
  await using session = await client.session({ profile: "workbench", variables: { x: 1 } });
  await session.writeFile("d/go", "#!/bin/sh\ncat > out; echo $A; exit 3\n", { executable: true });
  const step = await session.exec(["./go"], { cwd: "d", env: { A: "a" }, stdin: "in" });
  assert.deepEqual([step.outcome, step.exitCode, step.stdout], ["error", 3, "a\n"]);
  assert.deepEqual(await evaluate(session, "[x, open('d/out').read()]"), [1, "in"]);
  await assert.rejects(session.exec("ls -l" as never), BadInputError);
});

test("a PNG file is a figure", async () => {
  await using session = await client.session();
  const { figures } = await session.run("from PIL import Image; Image.new('L', (1, 1)).save('a.png')");
  assert.deepEqual(
    figures.map(({ path }) => path),
    ["a.png"],
  );
});

test("closing a session ends its step, and keeps its files", async () => {
  const started = deferred();
  const session = await client.session({ files: { a: "1" }, tools: { start: () => started.resolve() } });
  const step = session.run(`start(); ${SLEEP}`);
  await started.promise;
  await session.close();
  await assert.rejects(step, /the session is closed/);
  await assert.rejects(session.run("1"), /the session is closed/);
  assert.equal(session.files.size, 1);
});
