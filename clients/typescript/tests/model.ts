// A scripted language model, built on the AI SDK's own mock.

import { MockLanguageModelV3 } from "ai/test";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** Calls the tool `python` with each of `codes` in turn, and then says "Done". */
export function scriptedModel(...codes: unknown[]): MockLanguageModelV3 {
  let calls = 0;
  return new MockLanguageModelV3({
    async doGenerate() {
      const code = codes[calls++];
      if (code === undefined) {
        const finishReason = { unified: "stop", raw: undefined } as const;
        return { content: [{ type: "text", text: "Done" }], finishReason, usage, warnings: [] };
      }
      return {
        content: [{ type: "tool-call", toolCallId: `${calls}`, toolName: "python", input: JSON.stringify({ code }) }],
        finishReason: { unified: "tool-calls", raw: undefined },
        usage,
        warnings: [],
      };
    },
  });
}
