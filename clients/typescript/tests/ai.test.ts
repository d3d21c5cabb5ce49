// The tool for the Vercel AI SDK, driven by the real `ai` package and a scripted model.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { generateText, stepCountIs, ToolLoopAgent } from "ai";
import { createPythonTool } from "anvil-sandbox/ai";
import { scriptedModel } from "./model.js";
import { anvil, directoryWith, evaluate, node, readText, SLEEP, serve } from "./support.js";

const { socket, stop } = await serve();
process.env.ANVIL_SOCKET = socket;
after(stop);

const PRICES = "id;price\r\n007;10\r\n008;20\r\n";

test("an agent's work ends as a run that a person can show, apply and undo", async () => {
  const path = join(directoryWith({ "prices.csv": PRICES }), "prices.csv");
  await using python = await createPythonTool({ files: [path], tools: { rate: async () => 2 } });
  const model = scriptedModel(
    "import pandas as pd; df = pd.read_csv('prices.csv', sep=';'); len(df)",
    "import socket",
    42,
    "df['price'] *= rate(); df.to_csv('prices.csv', index=False)",
  );
  const agent = new ToolLoopAgent({ model, tools: { python: python.tool } });
  assert.equal((await agent.generate({ prompt: "Convert the prices" })).text, "Done");

  const { tools, prompt } = model.doGenerateCalls.at(-1) ?? assert.fail();
  assert.match(JSON.stringify(tools), /prices\.csv.*rate.*pandas/);
  const [counted, blocked, invalid, written] = prompt
    .flatMap((message) => (message.role === "tool" ? message.content : []))
    .map((part) => (part.type === "tool-result" ? JSON.stringify(part.output) : ""));
  assert.equal(counted, '{"type":"text","value":"value: 2\\n"}');
  assert.match(`${blocked}`, /error-text.*blocked.*socket/);
  assert.match(`${invalid}`, /error-text.*must be a string/);
  assert.match(`${written}`, /"text".*prices\.csv/);

  const runId = await python.save();
  assert.equal(readText(path), PRICES);
  assert.match(await anvil("show", runId), /rate\(\).*2 cells changed/s);
  await anvil("apply", runId, "--yes");
  assert.equal(readText(path), "id;price\r\n007;20\r\n008;40\r\n");
  await anvil("undo", runId);
  assert.equal(readText(path), PRICES);
});

test("the SDK's abortSignal interrupts the step, and the session keeps its state", async () => {
  const controller = new AbortController();
  await using python = await createPythonTool({ onStdout: () => controller.abort() });
  const generation = generateText({
    model: scriptedModel(`x = 1; print(x, flush=True); ${SLEEP}`),
    tools: { python: python.tool },
    stopWhen: stepCountIs(5),
    prompt: "Wait",
    abortSignal: controller.signal,
  });
  await assert.rejects(generation, { name: "AbortError" });
  assert.equal(await evaluate(python.session, "x"), 1);
});

/** Runs a program that edits a file through the tool and then runs `ending`. Returns the ids that it announced. */
async function editAndEnd(path: string, ending: string): Promise<string[]> {
  const script = `
    import { createPythonTool } from "anvil-sandbox/ai";
    const python = await createPythonTool({ files: [process.argv[1]] });
    await python.tool.execute({ code: "open('a.txt', 'w').write('new')" }, {});
    ${ending}`;
  const { stderr } = await node(["--input-type=module", "--eval", script, path]);
  assert.doesNotMatch(stderr, /could not save/);
  return [...stderr.matchAll(/`anvil show (\S+)`/g)].map(([, runId]) => String(runId));
}

for (const ending of ["await python.close(); await python.close()", "// Nothing more.", "throw new Error('a bug')"]) {
  test(`unsaved work is saved once when the program ends with: ${ending}`, async () => {
    const path = join(directoryWith({ "a.txt": "old" }), "a.txt");
    const runIds = await editAndEnd(path, ending);
    assert.equal(runIds.length, 1);
    await anvil("apply", ...runIds, "--yes");
    assert.equal(readText(path), "new");
  });
}

test("work that has been saved is not saved again", async () => {
  const path = join(directoryWith({ "a.txt": "old" }), "a.txt");
  const ending = "console.error('`anvil show ' + (await python.save()) + '`'); await python.close()";
  assert.equal((await editAndEnd(path, ending)).length, 1);
});
