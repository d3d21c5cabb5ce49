// A tool for the Vercel AI SDK, with which a model runs Python in a session.

import { jsonSchema, type Tool, tool } from "ai";
import { Client } from "./client.js";
import { messageOf } from "./errors.js";
import type { Outcome } from "./results.js";
import type { Session, SessionOptions } from "./session.js";

const MAX_LISTED_FILES = 50;

export interface PythonToolOptions extends SessionOptions {
  /** The default is `new Client()`. */
  client?: Client;
  /** Is added to the tool's description. Say here what the host tools take and return. */
  instructions?: string;
}

export interface PythonToolOutput {
  outcome: Outcome;
  /** The step's `forModel()`, which is all that the model reads. */
  text: string;
}

export interface PythonTool extends AsyncDisposable {
  /** For the `tools` of `generateText`, `streamText` or an agent. */
  tool: Tool<{ code: string }, PythonToolOutput>;
  session: Session;
  /** Stores the work so far as a run that a person can review, apply and undo. Returns the run's id. */
  save(): Promise<string>;
  /** Ends the session. If files have changed since the last `save`, saves them and prints the run's id to stderr. */
  close(): Promise<void>;
}

/** The sessions to save if Node exits before they are closed. */
const openSessions = new Set<Session>();

/** Opens a session, and returns a tool that runs each of the model's calls as one step of it. */
export async function createPythonTool(options: PythonToolOptions = {}): Promise<PythonTool> {
  const { client = new Client(), instructions, ...sessionOptions } = options;
  const session = await client.session(sessionOptions);
  if (openSessions.size === 0) process.on("exit", saveOpenSessions);
  openSessions.add(session);

  async function close(): Promise<void> {
    session.interrupt();
    try {
      await session.refreshFiles();
      if (session.hasUnsavedChanges) announce(await session.save());
    } finally {
      await session.close();
    }
    // If saving failed, this is not reached, and it is tried again on exit.
    openSessions.delete(session);
    if (openSessions.size === 0) process.off("exit", saveOpenSessions);
  }

  return {
    tool: tool({
      description: describe(session, options),
      inputSchema,
      async execute({ code }, { abortSignal }): Promise<PythonToolOutput> {
        const step = await session.run(code, { signal: abortSignal });
        return { outcome: step.outcome, text: step.forModel() };
      },
      toModelOutput: ({ output }) => ({ type: output.outcome === "ok" ? "text" : "error-text", value: output.text }),
    }),
    session,
    save: () => session.save(),
    close,
    [Symbol.asyncDispose]: close,
  };
}

const inputSchema = jsonSchema<{ code: string }>(
  {
    type: "object",
    properties: { code: { type: "string", description: "Python source" } },
    required: ["code"],
    additionalProperties: false,
  },
  {
    validate(input) {
      const code = (input as { code?: unknown } | null)?.code;
      if (typeof code === "string") return { success: true, value: { code } };
      return { success: false, error: new TypeError("`code` must be a string of Python source") };
    },
  },
);

function describe(session: Session, { tools = {}, variables = {}, instructions }: PythonToolOptions): string {
  const files = [...session.files.keys()].map((name) => JSON.stringify(name));
  const unlisted = files.splice(MAX_LISTED_FILES).length;
  if (unlisted > 0) files.push(`and ${unlisted} more`);
  const granted = session.capabilities.filter(({ granted }) => granted).map(({ name }) => name);
  const list = (title: string, items: string[]) => items.length > 0 && `${title}: ${items.join(", ")}.`;
  const lines = [
    "Run Python in a sandbox. Variables, imports and files persist between calls, as in a notebook.",
    "You get what the code prints, and the value of a final expression.",
    "The working directory has copies of the user's files. To edit one, save it under its own name.",
    "The user reviews your changes afterwards.",
    list("Files", files),
    list("Variables that are already set", Object.keys(variables)),
    list("Functions that are already defined", Object.keys(tools)),
    list("Granted capabilities", granted),
    list("Modules that you can import", session.imports),
    instructions,
  ];
  return lines.filter(Boolean).join("\n");
}

function saveOpenSessions(): void {
  for (const session of openSessions) {
    try {
      if (session.hasUnsavedChanges) announce(session.saveSync());
    } catch (error) {
      console.error(`anvil: could not save the agent's work: ${messageOf(error)}`);
    }
  }
}

function announce(runId: string): void {
  console.error(`anvil: saved the agent's work; to review it, run \`anvil show ${runId}\``);
}
