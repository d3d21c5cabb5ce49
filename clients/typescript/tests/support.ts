// Starts daemons from the binary at ANVIL_BINARY. Their jails use the interpreter at ANVIL_PYTHON.

import assert from "node:assert/strict";
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Client, type Session, type Value } from "anvil-sandbox";

const { ANVIL_BINARY, ANVIL_PYTHON, ANVIL_CHECKOUT } = process.env;
assert(ANVIL_BINARY && ANVIL_PYTHON && ANVIL_CHECKOUT, "set ANVIL_BINARY and ANVIL_PYTHON, and run `npm test`");

export const BINARY = ANVIL_BINARY;
export const ORDERS = join(ANVIL_CHECKOUT, "examples/sales/orders.csv");
export const PRICES = join(ANVIL_CHECKOUT, "examples/sales/prices.xlsx");
export const SLEEP = "import time; time.sleep(600)";

// Each test file runs as a new user. The space and the % check that socket paths need no escaping.
export const home = realpathSync(mkdtempSync(join(tmpdir(), "anvil %20 ")));
for (const name of ["XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"]) process.env[name] = home;
process.env.PATH = dirname(BINARY) + delimiter + process.env.PATH;
delete process.env.ANVIL_SOCKET;
process.on("exit", () => rmSync(home, { recursive: true, force: true }));

/** Makes a directory that holds `files`. */
export function directoryWith(files: Record<string, string | Buffer> = {}): string {
  const directory = mkdtempSync(join(home, "d"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

export function readText(...path: string[]): string {
  return readFileSync(join(...path), "utf8");
}

/** Waits until `condition` holds, and fails after two minutes. */
export async function eventually(condition: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 120_000;
  while (!(await condition())) {
    assert(Date.now() < deadline, `this never came true: ${condition}`);
    await sleep(20);
  }
}

/** A promise, and the function that fulfils it. */
export function deferred<T = void>(): { promise: Promise<T>; resolve: (value: T) => void } {
  let resolve: (value: T) => void = () => {};
  const promise = new Promise<T>((fulfil) => {
    resolve = fulfil;
  });
  return { promise, resolve };
}

/** Runs the `anvil` command, which must succeed, and returns its stdout. */
export async function anvil(...args: string[]): Promise<string> {
  return (await promisify(execFile)(BINARY, args, { timeout: 120_000 })).stdout;
}

/** Runs Node in the directory of the compiled tests, where it can import the package. */
export async function node(args: string[], options: { cwd?: string } = {}) {
  const child = spawn(process.execPath, args, { cwd: new URL(".", import.meta.url), timeout: 120_000, ...options });
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { stdout, stderr, code: child.exitCode };
}

export interface TestDaemon extends AsyncDisposable {
  socket: string;
  process: ChildProcess;
  client: Client;
  stop(): Promise<void>;
}

export async function serve({ config = "", socket = join(directoryWith(), "socket") } = {}): Promise<TestDaemon> {
  const settings = directoryWith({ "config.toml": config, "profiles/default.toml": "preload = []" });
  const child = spawn(BINARY, ["serve", "--socket", socket, "--config", join(settings, "config.toml")], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  const [log, exited] = [text(child.stderr), once(child, "exit")];
  const client = new Client({ socket });
  await eventually(async () => child.exitCode !== null || client.check("pass").then(Boolean, () => false));
  if (child.exitCode !== null) assert.fail(await log);
  async function stop() {
    await client.close();
    child.kill("SIGCONT");
    child.kill();
    await exited;
  }
  return { socket, process: child, client, stop, [Symbol.asyncDispose]: stop };
}

/** Runs a step that must succeed without denials, and returns its value. */
export async function evaluate(session: Session, code: string): Promise<Value> {
  const step = await session.run(code);
  assert.deepEqual([step.outcome, step.denials], ["ok", []], step.forModel());
  return step.value;
}
