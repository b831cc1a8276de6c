// A generation pauses before it pays, a person lowers the amount, and the edited payment runs.
import { generateText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Coordinator, Gate } from "chap-coordinator";
import { GatedTools } from "chap-gate-ai-sdk";
import { z } from "zod";

const coordinator = new Coordinator();
const workspace = "wsp_payments";
const gate = new Gate(coordinator, { workspace, agent: "agent:payer", reviewers: "human:ana" });

// A mock model, so that the example needs no API key. It repeats the tool's output.
const input = JSON.stringify({ amount: 500, to: "acct-9" });
const model = new MockLanguageModelV4({
  doGenerate: async ({ prompt }) => {
    const [{ output }] = prompt.at(-1).content;
    const part = output
      ? { type: "text", text: output.value }
      : { type: "tool-call", toolCallId: "call_1", toolName: "pay", input };
    const finishReason = { unified: output ? "stop" : "tool-calls" };
    const usage = { inputTokens: {}, outputTokens: {} };
    return { content: [part], finishReason, usage, warnings: [] };
  },
});

const pay = tool({
  inputSchema: z.object({ amount: z.number(), to: z.string() }),
  execute: ({ amount, to }) => `paid ${amount} to ${to}`,
});

/** Sends the call that `chap edit` would send for the reviewer. */
function lowerAmount({ taskId }) {
  coordinator.api.decide.override({
    workspace,
    from: "human:ana",
    task_id: taskId,
    diff: [{ op: "replace", path: "/arguments/amount", value: 50 }],
    rationale: "over the desk limit",
  });
}

const gated = new GatedTools(gate, { pay }, { conversation: "INV-7" });
const messages = [{ role: "user", content: "Pay invoice 7" }];
const paused = await generateText({ model, tools: gated.tools, messages });
messages.push(...paused.responseMessages);
(await gated.reviews(messages)).forEach(lowerAmount);
messages.push(await gated.waitResume(messages));
console.log((await generateText({ model, tools: gated.tools, messages })).text);
