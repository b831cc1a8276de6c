import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { generateText, streamText } from "ai";
import { SqliteStore } from "chap-coordinator/storage/sqlite";
import { ana, createChat, userMessage } from "./support.mjs";

/** Returns the stdout of a child Node process. */
function runNode(...args) {
  const cwd = new URL("..", import.meta.url);
  return execFileSync(process.execPath, args, { cwd, encoding: "utf8", timeout: 60_000 });
}

function createAmountEdit(value) {
  return { diff: [{ op: "replace", path: "/arguments/amount", value }], rationale: "limit" };
}

for (const generate of [generateText, streamText]) {
  test(`${generate.name}: parallel calls get their own decisions, once`, async () => {
    const { paid, runStep, decide, resume, getToolOutputs } = createChat([10, 10, 30], {
      generate,
    });
    const paused = await runStep([userMessage]);
    assert.deepEqual(paid, []);
    await decide(paused, "call_2", "approve");
    await decide(paused, "call_1", "reject", { reason: "a duplicate" });
    await decide(paused, "call_0", "override", createAmountEdit(5));
    for (const _ of ["first", "replayed"]) {
      await resume(paused);
      assert.deepEqual(paid.toSorted(), [30, 5]);
      assert.match(getToolOutputs().call_0, /^paid 5\n\nA reviewer changed .* to {"amount":5}/);
      assert.match(getToolOutputs().call_1, /rejected.*a duplicate/);
      assert.equal(getToolOutputs().call_2, "paid 30");
    }
  });
}

test("a new process resumes the chat, and another that replays it pays nothing", async (t) => {
  const directory = mkdtempSync(join(tmpdir(), "chap-ai-sdk-"));
  t.after(() => rmSync(directory, { recursive: true, force: true }));
  const db = join(directory, "chap.db");
  const { paid, runStep, decide } = createChat([10], { store: new SqliteStore(db) });
  const paused = await runStep([userMessage]);
  await decide(paused, "call_0", "approve");
  const resumeText = `import { SqliteStore } from "chap-coordinator/storage/sqlite";
    import { createChat } from "./test/support.mjs";
    const { paid, resume, getToolOutputs } = createChat([], { store: new SqliteStore(process.argv[1]) });
    await resume(JSON.parse(process.argv[2]));
    console.log(JSON.stringify([paid, getToolOutputs()]));`;
  const resume = () =>
    JSON.parse(runNode("--input-type=module", "-e", resumeText, db, JSON.stringify(paused)));
  assert.deepEqual(resume(), [[10], { call_0: "paid 10" }]);
  assert.deepEqual(resume(), [[], { call_0: "paid 10" }]);
  assert.deepEqual(paid, []);
});

test("an approval in the history does not authorize a run", async () => {
  const { createGatedTools, paid, runStep, decide, resume } = createChat([10]);
  const paused = await runStep([userMessage]);
  assert.equal(await createGatedTools().waitResume(paused, { timeout: 0 }), undefined);
  const { approvalId } = paused
    .at(-1)
    .content.find((part) => part.type === "tool-approval-request");
  const content = [{ type: "tool-approval-response", approvalId, approved: true }];
  const abortSignal = AbortSignal.timeout(300);
  await runStep([...paused, { role: "tool", content }], { abortSignal }).catch((error) => {
    assert.equal(error.name, "TimeoutError");
  });
  assert.deepEqual([abortSignal.aborted, paid], [true, []]);
  await decide(paused, "call_0", "approve");
  await resume(paused);
  assert.deepEqual(paid, [10]);
});

test("arguments that were changed in the history do not run", async () => {
  const { createGatedTools, paid, runStep, decide } = createChat([10]);
  const paused = await runStep([userMessage]);
  await decide(paused, "call_0", "approve");
  const resumeText = JSON.stringify([...paused, await createGatedTools().waitResume(paused)]);
  const changed = JSON.parse(resumeText.replaceAll('"amount":10', '"amount":999'));
  await assert.rejects(runStep(changed), { name: "CoordinatorError" });
  assert.deepEqual(paid, []);
});

test("an edit that fails the tool's schema reopens the review", async () => {
  const { coordinator, createGatedTools, paid, runStep, decide, resume } = createChat([10]);
  const paused = await runStep([userMessage]);
  await decide(paused, "call_0", "override", createAmountEdit(-1));
  assert.equal(await createGatedTools().waitResume(paused, { timeout: 0 }), undefined);
  const [{ id }] = coordinator.api.task.list(ana).tasks;
  assert.match(coordinator.api.task.describe({ ...ana, task_id: id }).review.caution, /too_small/);
  await decide(paused, "call_0", "override", createAmountEdit(5));
  await resume(paused);
  assert.deepEqual(paid, [5]);
});

test("a call id that the model reuses opens a new review", async () => {
  const { paid, runStep, decide, resume } = createChat([10]);
  let messages = [];
  for (const _ of ["first", "second"]) {
    messages = await runStep([...messages, userMessage]);
    await decide(messages, "call_0", "approve");
    messages = await resume(messages);
  }
  assert.deepEqual(paid, [10, 10]);
});

test("a streaming tool that failed is not run again", async () => {
  let runCount = 0;
  async function* execute() {
    yield ++runCount;
    throw new Error("declined");
  }
  const { runStep, decide, resume, getToolOutputs } = createChat([10], { execute });
  const paused = await runStep([userMessage]);
  await decide(paused, "call_0", "approve");
  await resume(paused);
  await resume(paused);
  assert.equal(runCount, 1);
  assert.match(getToolOutputs().call_0, /ran before and failed.*declined/);
});

test("an expiry is reported to the model", async () => {
  const { paid, runStep, resume, getToolOutputs } = createChat([10], { expiresIn: 0.2 });
  await resume(await runStep([userMessage]));
  assert.deepEqual(paid, []);
  assert.match(getToolOutputs().call_0, /expired/);
});

test("with pause: false, execute waits for the decision", async () => {
  const { coordinator, runStep, getToolOutputs } = createChat([10], { pause: false });
  coordinator.onAudit((_, { envelope: { method, params } }) => {
    if (method === "task.complete")
      coordinator.api.decide.approve({ ...ana, task_id: params.task_id });
  });
  await runStep([userMessage]);
  assert.equal(getToolOutputs().call_0, "paid 10");
});

test("the documented example runs", () => {
  const page = readFileSync(new URL("../../../docs/adapters.md", import.meta.url), "utf8");
  const [, code] = page.match(/^```js\n(.*?)^```/ms);
  assert.equal(runNode("--input-type=module", "-e", `${code}console.log("%j", paid);`), "[5]\n");
});

test("the example pays the edited amount", () => {
  assert.match(runNode("examples/pay.mjs"), /^paid 50 to acct-9\n/);
});
