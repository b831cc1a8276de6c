import { generateText, simulateReadableStream, stepCountIs, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Coordinator, Gate } from "chap-coordinator";
import { GatedTools } from "chap-gate-ai-sdk";
import { z } from "zod";

export const ana = { workspace: "wsp_main", from: "human:ana" };
const gateOptions = { workspace: ana.workspace, agent: "agent:payer", reviewers: ana.from };
const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
export const userMessage = { role: "user", content: "Pay" };

/** Responds to a user with one `pay` call for each amount or input object. Ids restart at 0. */
function createModel(amounts) {
  const calls = amounts.map((amount, index) => {
    const input = JSON.stringify(typeof amount === "number" ? { amount } : amount);
    return { type: "tool-call", toolCallId: `call_${index}`, toolName: "pay", input };
  });
  const respond = ({ prompt }) =>
    prompt.at(-1).role === "user"
      ? { content: calls, finishReason: { unified: "tool-calls" }, usage, warnings: [] }
      : { content: [], finishReason: { unified: "stop" }, usage, warnings: [] };
  return new MockLanguageModelV4({
    doGenerate: async (call) => respond(call),
    doStream: async (call) => {
      const { content, finishReason } = respond(call);
      const chunks = [...content, { type: "finish", finishReason, usage }];
      return { stream: simulateReadableStream({ chunks }) };
    },
  });
}

/** Each step creates new tools and serializes the messages, as a new process would. */
export function createChat(
  amounts,
  { execute, inputSchema, generate = generateText, store, ...options } = {},
) {
  const coordinator = new Coordinator({ store });
  const gate = new Gate(coordinator, gateOptions);
  const model = createModel(amounts);
  const paid = [];
  const pay = tool({
    inputSchema: inputSchema ?? z.object({ amount: z.number().positive() }),
    execute: execute ?? (({ amount }) => paid.push(amount) && `paid ${amount}`),
  });
  const createGatedTools = () => new GatedTools(gate, { pay }, { conversation: "one", ...options });
  const runStep = async (messages, overrides) => {
    const { tools } = createGatedTools();
    const result = await generate({
      model,
      tools,
      messages,
      stopWhen: stepCountIs(3),
      ...overrides,
    });
    const added = await result.responseMessages;
    return JSON.parse(JSON.stringify([...messages, ...added]));
  };
  const decide = async (messages, callId, verb, overrides) => {
    const task_id = (await createGatedTools().reviews(messages)).get(callId).taskId;
    coordinator.api.decide[verb]({ ...ana, task_id, ...overrides });
  };
  const resume = async (messages) =>
    runStep([...messages, await createGatedTools().waitResume(messages)]);
  /** Returns the tool outputs in the model's latest prompt, by call id. */
  const getToolOutputs = () => {
    const { prompt } = [...model.doGenerateCalls, ...model.doStreamCalls].at(-1);
    return Object.fromEntries(
      prompt.at(-1).content.map((part) => [part.toolCallId, part.output.value]),
    );
  };
  return { coordinator, createGatedTools, paid, runStep, decide, resume, getToolOutputs };
}
