// Functions of this process that jailed code calls.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { BadInputError, type Session, type ToolCall } from "anvil-sandbox";
import { deferred, evaluate, serve } from "./support.js";

const { client, stop } = await serve();
after(stop);

/** A tool that never returns, and the signal of its first call. */
function hangingTool() {
  const called = deferred<AbortSignal>();
  const hang = ({ signal }: ToolCall) => new Promise(() => called.resolve(signal));
  return { hang, signal: called.promise };
}

test("a tool gets its arguments, and may be async", async () => {
  await using session = await client.session({ tools: { echo: async ({ args, kwargs }) => [args, kwargs] } });
  assert.deepEqual(await evaluate(session, "echo(1, 'a', key=None)"), [[1, "a"], { key: null }]);
  assert.match((await session.run("echo(**{'__proto__': {}})")).reason, /TypeError.*__proto__/);
  session.removeTools(["echo"]);
  assert.match((await session.run("echo()")).reason, /NameError/);
  assert.throws(() => session.addTools({ "not-a-name": () => 1 }), BadInputError);
});

test("what a tool throws is raised in the code", async () => {
  const tools = {
    missing: () => Promise.reject(Object.assign(new Error("no such key"), { name: "KeyError" })),
    odd: () => Promise.reject(Object.create(null)),
    unusable: () => new URL("file:///"),
  };
  await using session = await client.session({ tools });
  assert.equal(
    await evaluate(session, "try: missing()\nexcept KeyError as error: text = str(error)\ntext"),
    "no such key",
  );
  assert.match((await session.run("odd()")).reason, /Exception/);
  assert.match((await session.run("unusable()")).reason, /TypeError: the tool 'unusable' ran, but .* type URL/);
});

test("ten calls from threads run side by side", async () => {
  const allArrived = deferred();
  let arrived = 0;
  async function meet({ args }: ToolCall) {
    if (++arrived === 10) allArrived.resolve();
    await allArrived.promise;
    return args[0];
  }
  await using session = await client.session({ tools: { meet }, toolTimeoutSeconds: 60 });
  const code = "from concurrent.futures import ThreadPoolExecutor\nlist(ThreadPoolExecutor(10).map(meet, range(10)))";
  assert.deepEqual(await evaluate(session, code), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test("a tool that never returns raises TimeoutError, and its signal fires at the deadline", async () => {
  const { hang, signal } = hangingTool();
  const reason = async () => ((await signal).aborted ? (await signal).reason.name : null);
  await using session = await client.session({ tools: { hang, reason }, toolTimeoutSeconds: 0.5 });
  // The step goes on until the signal has fired, so it cannot be the step's end that fires it.
  const code = "try: hang()\nexcept TimeoutError:\n  while not (name := reason()): pass\nname";
  assert.equal(await evaluate(session, code), "TimeoutError");
});

test("interrupting a step fires its tool's signal, and does not wait for the tool", async () => {
  const { hang, signal } = hangingTool();
  const controller = new AbortController();
  await using session = await client.session({ tools: { hang } });
  const step = session.run("x = 1; hang()", { signal: controller.signal });
  assert.equal((await signal).aborted, false);
  controller.abort();
  await assert.rejects(step, { name: "AbortError" });
  assert.equal(await evaluate(session, "x"), 1);
  assert((await signal).aborted);
});

test("a 5 MB argument and a 5 MB result arrive whole", async () => {
  await using session = await client.session({ tools: { upper: ({ args }) => String(args[0]).toUpperCase() } });
  assert.equal(await evaluate(session, "upper('ab' * 2_600_000) == 'AB' * 2_600_000"), true);
});

test("a tool can end the step", async () => {
  await using session = await client.session();
  session.addTools({ finish: () => null }, { endsStep: true });
  const step = await session.run("finish(); print('too far')");
  assert.deepEqual([step.outcome, step.stdout], ["ok", ""]);
});

test("a tool can open another session and add files to its own, but cannot wait for its own", async () => {
  await using session: Session = await client.session({
    tools: {
      async nested() {
        await using inner = await client.session();
        return await evaluate(inner, "6 * 7");
      },
      download: () => session.addFiles({ fetched: "f" }),
      recurse: () => session.run("1"),
    },
  });
  assert.equal(await evaluate(session, "download(); nested()"), 42);
  assert.equal(await evaluate(session, "open('fetched').read()"), "f");
  assert.match((await session.run("recurse()")).reason, /a tool cannot wait for the session that called it/);
});
