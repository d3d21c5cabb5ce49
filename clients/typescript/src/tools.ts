// Runs the functions of this process that jailed code calls.

import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";
import { messageOf } from "./errors.js";
import type * as pb from "./proto.js";
import { decodeValue, encodeValue, isPlainObject, type Value } from "./values.js";

const MAX_ERROR_CHARACTERS = 100_000;
/** `setTimeout` fires at once if it is given more. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** One call from jailed code. The code chose the arguments, so check them. */
export interface ToolCall {
  args: Value[];
  kwargs: Record<string, Value>;
  /** Is aborted at the call's deadline, and when the step is interrupted or ends. */
  signal: AbortSignal;
}

/** A function that jailed code can call. It may be async. What it throws is raised in the code. */
export type Tool = (call: ToolCall) => unknown;

/** Tools by their names in the jail. */
export type Tools = Readonly<Record<string, Tool>>;

/** The tool calls that the current async task is part of. There are several if a tool has opened another session. */
const enclosingCalls = new AsyncLocalStorage<AbortController[]>();

/** The tool calls that one session has yet to answer. */
export class OpenToolCalls {
  readonly #timers = new Map<AbortController, NodeJS.Timeout>();

  /** Whether the caller is one of these tools. */
  includeCaller(): boolean {
    return enclosingCalls.getStore()?.some((call) => this.#timers.has(call)) ?? false;
  }

  /** Starts `tool` without waiting for it. `reply` gets its result, unless the code has stopped waiting by then. */
  start(tool: Tool | undefined, call: pb.ToolCall, reply: (result: Partial<pb.ToolResult>) => void): void {
    const controller = new AbortController();
    const timeOut = () => this.#end(controller, new DOMException("the tool call timed out", "TimeoutError"));
    this.#timers.set(controller, setTimeout(timeOut, Math.min(call.timeoutSeconds * 1000, MAX_TIMER_MS)));
    const calls = [...(enclosingCalls.getStore() ?? []), controller];
    void enclosingCalls.run(calls, callTool, tool, call, controller.signal).then((result) => {
      if (this.#remove(controller)) reply({ id: call.id, ...result });
    });
  }

  /** Aborts the signal of every open call, and drops their results. */
  abortAll(): void {
    for (const call of [...this.#timers.keys()]) this.#end(call, new DOMException("the step ended", "AbortError"));
  }

  #end(call: AbortController, reason: DOMException): void {
    this.#remove(call);
    call.abort(reason);
  }

  #remove(call: AbortController): boolean {
    clearTimeout(this.#timers.get(call));
    return this.#timers.delete(call);
  }
}

async function callTool(tool: Tool | undefined, call: pb.ToolCall, signal: AbortSignal) {
  try {
    if (!tool) return { errorTypes: ["NameError"], errorMessage: `there is no tool named '${call.name}'` };
    const result = await tool({ ...decodeArguments(call.argumentsJson), signal });
    try {
      return { valueJson: encodeValue(result) };
    } catch (error) {
      throw new TypeError(`the tool '${call.name}' ran, but its result cannot be used: ${messageOf(error)}`);
    }
  } catch (error) {
    const { name, message } = error instanceof Error ? error : { name: "Exception", message: inspect(error) };
    return { errorTypes: [String(name)], errorMessage: String(message).slice(0, MAX_ERROR_CHARACTERS) };
  }
}

function decodeArguments(json: string): Omit<ToolCall, "signal"> {
  const decoded = decodeValue(json);
  const [args, kwargs] = Array.isArray(decoded) ? decoded : [];
  if (!Array.isArray(args) || !isPlainObject(kwargs)) {
    throw new TypeError("the arguments are malformed, or a keyword is `$` or `__proto__`");
  }
  return { args, kwargs: kwargs as Record<string, Value> };
}
