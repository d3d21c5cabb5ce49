// Runs the examples of docs/typescript.md, which run.js has extracted. A comment after `console.log` is what it prints.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { directoryWith, node, ORDERS, serve } from "./support.js";

const { socket, stop } = await serve();
process.env.ANVIL_SOCKET = socket;
after(stop);

const examples = new URL("examples/", import.meta.url);
const names = readdirSync(examples);
assert(names.length > 0);

for (const name of names) {
  test(`example ${name} prints what the manual says`, async () => {
    const path = fileURLToPath(new URL(name, examples));
    const cwd = directoryWith({ "orders.csv": readFileSync(ORDERS) });
    const { code, stdout, stderr } = await node(["--import", import.meta.resolve("./default-provider.js"), path], {
      cwd,
    });
    assert.equal(code, 0, stderr);
    const expected = [...readFileSync(path, "utf8").matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(([, text]) => text);
    assert.deepEqual(
      stdout
        .replaceAll(/(?<=anvil apply )\S+/g, "RUN_ID")
        .trim()
        .split("\n"),
      expected,
    );
  });
}
