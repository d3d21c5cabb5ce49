// Finding and starting the daemon, and what happens when it dies or hangs.

import assert from "node:assert/strict";
import { once } from "node:events";
import { chownSync, existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { BusyError, Client, SessionLostError, UnavailableError } from "anvil-sandbox";
import { anvil, evaluate, eventually, home, node, SLEEP, serve } from "./support.js";

const skipAutostart = existsSync("/run/anvil/anvil.sock") && "the client would use this host's system service";

// Several of these spend their time waiting.
describe("the daemon", { concurrency: true }, () => {
  test("is started, and started again after it has exited", { skip: skipAutostart }, async () => {
    const socket = join(home, "anvil/anvil.sock");
    await using client = new Client();
    for (const _ of [1, 2]) {
      try {
        const results = await Promise.all([client.run("print(1)"), client.run("print(2)")]);
        assert.equal(results.map(({ stdout }) => stdout).join(""), "1\n2\n");
        assert(existsSync(socket));
      } finally {
        await anvil("stop", "--socket", socket);
      }
    }
  });

  test("is not started if a socket was named, or the command is missing", async () => {
    const none = join(home, "none");
    await assert.rejects(new Client({ socket: none }).run("1"), { name: "UnavailableError", message: /anvil serve/ });
    await assert.rejects(new Client({ binary: none }).run("1"), { name: "UnavailableError", message: /on PATH/ });
  });

  test("must belong to this user or to root", { skip: process.geteuid?.() !== 0 && "needs root" }, async () => {
    await using daemon = await serve();
    chownSync(daemon.socket, 12345, 12345);
    await assert.rejects(daemon.client.run("1"), /belongs to uid 12345/);
  });

  test("gives an error when it dies, and the session goes on once it is back", async () => {
    await using daemon = await serve();
    const tools = { kill: () => daemon.process.kill("SIGKILL") };
    const session = await daemon.client.session({ files: { a: "kept" }, tools });
    const exited = once(daemon.process, "exit");
    await assert.rejects(session.run(`kill(); ${SLEEP}`), SessionLostError);
    await exited;
    await assert.rejects(session.run("1"), UnavailableError);
    await using _restarted = await serve({ socket: daemon.socket });
    assert.equal(await evaluate(session, "open('a').read()"), "kept");
    await session.close();
  });

  test("gives an error when it hangs", async () => {
    await using daemon = await serve();
    const session = await daemon.client.session();
    daemon.process.kill("SIGSTOP");
    await Promise.all([
      assert.rejects(daemon.client.run("1"), { name: "UnavailableError", message: /does not answer/ }),
      assert.rejects(session.writeFile("a", Buffer.alloc(20_000_000)), { message: /does not answer/ }),
    ]);
  });

  test("is waited for while it answers pings", async () => {
    await using daemon = await serve();
    assert((await daemon.client.run("import time; time.sleep(16)", { timeoutSeconds: 120 })).ok);
  });

  test("refuses too many sessions, and closes one that is idle", async () => {
    await using daemon = await serve({ config: "max_sessions = 1\nsession_idle_seconds = 3" });
    const session = await daemon.client.session({ variables: { x: 1 } });
    const step = session.run(SLEEP);
    await assert.rejects(daemon.client.session(), BusyError);
    session.interrupt();
    await step;
    await eventually(async () => JSON.parse(await anvil("status", "--json", "--socket", daemon.socket)).sessions === 0);
    await assert.rejects(session.run("x"), SessionLostError);
    assert.equal(await evaluate(session, "x"), 1);
  });

  test("does not keep Node running, even with a session open", async () => {
    await using daemon = await serve();
    const script = `
      import { Client } from "anvil-sandbox";
      const client = new Client({ socket: process.argv[1] });
      const session = await client.session({ tools: { one: () => 1 } });
      console.log((await client.run("print(2, end='')")).stdout, (await session.run("one()")).value);`;
    const result = await node(["--input-type=module", "--eval", script, daemon.socket]);
    assert.deepEqual(result, { stdout: "2 1\n", stderr: "", code: 0 });
  });
});
