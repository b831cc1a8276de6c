import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { generateText, streamText } from "ai";
import { contentHash, Gate } from "chap-coordinator";
import { z } from "zod";
import { ana, createChat, userMessage } from "./support.mjs";

const cents = z
  .number()
  .min(1)
  .max(100)
  .transform((dollars) => dollars * 100);

/** Pauses one call, applies `changes` by path, and resumes. */
async function runCall(inputSchema, input, changes = {}, generate = generateText) {
  const executed = [];
  const execute = (received) => executed.push(received);
  const { coordinator, createGatedTools, runStep, decide, resume } = createChat([input], {
    inputSchema,
    execute,
    generate,
  });
  const paused = await runStep([userMessage]);
  const [task] = coordinator.api.task.list(ana).tasks;
  const diff = Object.entries(changes).map(([path, value]) => {
    return {
      op: value === undefined ? "remove" : path.endsWith("-") ? "add" : "replace",
      path: `/arguments/${path}`,
      value,
    };
  });
  if (diff.length > 0) await decide(paused, "call_0", "override", { diff, rationale: "limit" });
  else await decide(paused, "call_0", "approve");
  if (await createGatedTools().waitResume(paused, { timeout: 0 })) {
    await resume(paused);
    await resume(paused);
  }
  const { claim } = coordinator.api.task.describe({ ...ana, task_id: task.id });
  return { executed, claim, proposed: task.artefact.arguments };
}

const VALID_EDITS = {
  "a change of unit": [cents, 5, 400, 400],
  "a change of unit from zero": [z.number().transform((dollars) => dollars * 100), 0, 400, 400],
  "an offset": [z.int().transform((count) => count + 1), 5, 4, 4],
  "a linear function": [z.number().transform((dollars) => dollars * 100 + 30), 5, 430, 430],
  "a numeric string": [z.string().transform((dollars) => Number(dollars) * 100), "5", 450, 450],
  "a default": [cents.default(500), undefined, 400, 400],
  "a prefix": [
    z
      .string()
      .length(1)
      .transform((id) => `acct-${id}`),
    "9",
    "acct-7",
    "acct-7",
  ],
  "a Date": [
    z.iso.date().transform((day) => new Date(day)),
    "2027-01-05",
    "2027-02-01T00:00:00.000Z",
    new Date("2027-02-01"),
  ],
  "a coerced number": [z.coerce.number(), 5, "4", 4],
  "a boolean string": [z.stringbool(), "true", "false", false],
  "a boolean with a string input": [z.stringbool(), "true", false, false],
  "a BigInt": [z.int().transform(BigInt), 5, 4, 4n],
  "a removed member with a default": [z.string().default("EUR"), "USD", undefined, "EUR"],
};

for (const [name, [schema, raw, edited, expected]] of Object.entries(VALID_EDITS)) {
  test(`an edited value runs as approved through ${name}`, async () => {
    const { executed } = await runCall(
      z.object({ value: schema }),
      { value: raw },
      { value: edited },
    );
    assert.deepEqual(executed, [{ value: expected }]);
  });
}

const INVALID_EDITS = {
  "below the minimum input": [cents, 50],
  "above the maximum input": [cents, 20_000],
  "of another type": [cents, "400"],
  "that is coerced and transformed": [
    z.coerce.number().transform((dollars) => dollars * 100),
    "400",
  ],
  "that is coerced to another value": [z.coerce.boolean(), "false"],
  "that the schema replaces": [z.number().positive().catch(10), -1],
  "that removes a required member": [cents, undefined],
};

for (const [name, [schema, edited]] of Object.entries(INVALID_EDITS)) {
  test(`an edit ${name} fails before the claim`, async () => {
    const { executed, claim } = await runCall(
      z.object({ value: schema }),
      { value: 5 },
      { value: edited },
    );
    assert.deepEqual([executed, claim ?? null], [[], null]);
  });
}

test("array items are transformed once after a removal and an addition", async () => {
  const schema = z.object({ lines: z.array(z.object({ amount: cents })) });
  const lines = [{ amount: 1 }, { amount: 2 }, { amount: 3 }];
  const { executed } = await runCall(
    schema,
    { lines },
    { "lines/0": undefined, "lines/-": { amount: 900 } },
  );
  assert.deepEqual(executed, [{ lines: [{ amount: 200 }, { amount: 300 }, { amount: 900 }] }]);
});

for (const generate of [generateText, streamText]) {
  for (const changes of [{}, { memo: "edited" }]) {
    test(`${generate.name}: unedited fields keep the first output, given ${JSON.stringify(changes)}`, async () => {
      let parseCount = 0;
      const schema = z.object({
        amount: cents,
        tags: z.string().transform((text) => text.split(",")),
        id: z.string().default(randomUUID),
        createdAt: z.number().transform(() => new Date(++parseCount)),
        memo: z.string(),
      });
      const input = { amount: 5, tags: "a,b", createdAt: 0, memo: "rent" };
      const { executed, proposed } = await runCall(schema, input, changes, generate);
      const createdAt = new Date(proposed.createdAt);
      const expected = { amount: 500, tags: ["a", "b"], id: proposed.id, createdAt, memo: "rent" };
      assert.deepEqual(executed, [{ ...expected, ...changes }]);
    });
  }
}

for (const [name, schema, rawValue, storedValue] of [
  ["a transform", cents, 5, 500],
  ["a random default", z.string().default(randomUUID), undefined, "first"],
]) {
  test(`a call with ${name} that version 0.4.0 paused runs once`, async () => {
    const executed = [];
    const inputSchema = z.object({ value: schema });
    const { coordinator, resume } = createChat([], {
      inputSchema,
      execute: (input) => executed.push(input),
    });
    const input = { value: storedValue };
    const gate = new Gate(coordinator, {
      workspace: ana.workspace,
      agent: "agent:payer",
      reviewers: ana.from,
    });
    const key = `ai-sdk:${contentHash(["one", "call_0", 0])}`;
    const { taskId } = await gate.request({ tool: "pay", arguments: input }, { kind: "pay", key });
    coordinator.api.decide.approve({ ...ana, task_id: taskId });
    const content = [
      { type: "tool-call", toolCallId: "call_0", toolName: "pay", input },
      {
        type: "tool-approval-request",
        approvalId: "a",
        toolCallId: "call_0",
        inputSchemaInput: { value: rawValue },
      },
    ];
    const savedMessages = JSON.stringify([userMessage, { role: "assistant", content }]);
    await resume(JSON.parse(savedMessages));
    await resume(JSON.parse(savedMessages));
    assert.deepEqual(executed, [input]);
    assert.equal(coordinator.api.task.list(ana).tasks.length, 1);
  });
}
