// Saving a session as a run, which the command then shows, applies and undoes.

import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { anvil, directoryWith, evaluate, eventually, readText, serve } from "./support.js";

const { client, socket, stop } = await serve();
process.env.ANVIL_SOCKET = socket;
after(stop);

function startIn(files: Record<string, string>): string {
  const directory = directoryWith(files);
  process.chdir(directory);
  return directory;
}

test("steps and edits are applied to the inputs, and can be undone", async () => {
  const directory = startIn({ "data/a.txt": "a\n", "data/gone.txt": "gone\n", "data/run.sh": "old\n" });
  chmodSync("data/run.sh", 0o755);
  const session = await client.session({ files: ["data"] });
  assert.equal(session.hasUnsavedChanges, false);
  await evaluate(session, "for name in ['data/a.txt', 'data/run.sh']: open(name, 'w').write('new\\n')");
  await session.writeFile("note.txt", "note\n");
  await session.deleteFile("data/gone.txt");
  await session.close();
  process.chdir(directoryWith());
  assert(session.hasUnsavedChanges);
  const runId = await session.save();
  assert.deepEqual([session.hasUnsavedChanges, readText(directory, "data/a.txt")], [false, "a\n"]);

  await anvil("apply", runId, "--yes");
  assert.deepEqual([readText(directory, "data/a.txt"), readText(directory, "note.txt")], ["new\n", "note\n"]);
  assert.equal(existsSync(join(directory, "data/gone.txt")), false);
  assert.equal(statSync(join(directory, "data/run.sh")).mode & 0o777, 0o755);
  await anvil("undo", runId);
  assert.deepEqual([readText(directory, "data/a.txt"), readText(directory, "data/gone.txt")], ["a\n", "gone\n"]);
  assert.deepEqual(readdirSync(directory), ["data"]);
});

test("steps and inputs that were undone are left out", async () => {
  startIn({ "a.txt": "a\n", "b.txt": "b\n" });
  await using session = await client.session({ files: ["a.txt"], rollback: "failed" });
  await evaluate(session, "open('a.txt', 'w').write('kept\\n'); print('first', 'output')");
  const mark = await session.checkpoint();
  await session.addFiles({ "a.txt": { path: "b.txt" } });
  await evaluate(session, "open('restored_away', 'w').close()");
  await session.restore(mark);
  assert((await session.run("open('rolled_back', 'w').close(); 1 / 0")).rolledBack);
  const runId = await session.save();

  const shown = await anvil("show", runId);
  assert.match(shown, /first output/);
  assert.doesNotMatch(shown, /restored_away|rolled_back/);
  await anvil("apply", runId, "--yes");
  assert.deepEqual([readText("a.txt"), readText("b.txt"), readdirSync(".").length], ["kept\n", "b\n", 2]);
});

test("a later input replaces an earlier one of the same name", async () => {
  startIn({ "first.txt": "1\n", "second.txt": "2\n" });
  await using session = await client.session({ files: { "t.txt": { path: "first.txt" } } });
  await session.addFiles({ "t.txt": { path: "second.txt" } });
  await evaluate(session, "open('t.txt', 'a').write('more\\n')");
  await anvil("apply", await session.save(), "--yes");
  assert.deepEqual([readText("first.txt"), readText("second.txt")], ["1\n", "2\nmore\n"]);
});

test("the work can be saved after the state was lost", async () => {
  startIn({});
  await using session = await client.session({ rollback: "never" });
  await evaluate(session, "open('a.txt', 'w').write('a')");
  assert((await session.run("import os; os._exit(1)")).stateLost);
  await anvil("apply", await session.save(), "--yes");
  assert.equal(readText("a.txt"), "a");
});

test("what a background process wrote is saved", async () => {
  startIn({});
  await using session = await client.session({ profile: "workbench" });
  const script = "(until [ -e go ]; do sleep 0.02; done; echo late > tmp; mv tmp late.txt) > /dev/null 2>&1 &";
  assert((await session.exec(["sh", "-c", script])).ok);
  await session.writeFile("go", "");
  await eventually(() => session.exists("late.txt"));
  await anvil("apply", await session.save(), "--yes");
  assert.equal(readText("late.txt"), "late\n");
});

test("the empty directories of an input reach a run and a session", async () => {
  startIn({ "data/a.txt": "a\n" });
  mkdirSync("data/out");
  const code = "open('data/out/x', 'w').write('x')";
  assert((await client.run(code, { files: ["data"] })).ok);
  await using session = await client.session({ files: ["data"] });
  assert.equal(await evaluate(session, code), 1);
});
