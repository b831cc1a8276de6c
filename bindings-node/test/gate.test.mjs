import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import * as chap from "chap-coordinator";
import { ana, createWorkspace, gateOptions, halveAmount } from "./support.mjs";

const payment = { amount: 100 };
const requestOptions = { kind: "transfer", key: "INV-7" };
const failIfCalled = () => assert.fail("the action must not run");

test("the edited artefact runs, once", async () => {
  const { api, gate } = createWorkspace();
  const review = await gate.request(payment, requestOptions);
  const pendingWait = review.wait();
  api.decide.override({ ...ana, task_id: review.taskId, ...halveAmount });
  assert.equal((await pendingWait).edited, true);
  assert.equal(await review.run(async ({ amount }) => `paid ${amount}`), "paid 50");
  assert.equal(await (await gate.request(payment, requestOptions)).run(failIfCalled), "paid 50");
});

test("nothing runs while pending, or once rejected, withdrawn or expired", async () => {
  const { api, gate } = createWorkspace();
  const transitions = {
    pending: () => {},
    rejected: ({ taskId }) => api.decide.reject({ ...ana, task_id: taskId, reason: "no" }),
    withdrawn: (review) => review.withdraw("changed my mind"),
    expired: (review) => review.wait(),
  };
  for (const [outcome, transition] of Object.entries(transitions)) {
    const expiresIn = outcome === "expired" ? 0.2 : undefined;
    const review = await gate.request(payment, { kind: "transfer", expiresIn });
    await transition(review);
    assert.equal((await review.wait({ timeout: 0.01 })).outcome, outcome);
    await assert.rejects(review.run(failIfCalled), { constructor: chap.NotApproved, outcome });
  }
});

test("a revised artefact starts a new review round", async () => {
  const { api, gate, approve } = createWorkspace();
  const review = await gate.request(payment, requestOptions);
  api.decide.reject({ ...ana, task_id: review.taskId, reason: "less", request_revision: true });
  await assert.rejects(review.run(failIfCalled), { outcome: "revise", reason: "less" });
  await review.revise({ amount: 5 });
  approve(review);
  assert.deepEqual(await review.run((artefact) => artefact), { amount: 5 });
});

test("an unsettled or failed run is not repeated", async () => {
  const { gate, approve } = createWorkspace();
  const review = await gate.request(payment, requestOptions);
  approve(review);
  const action = async () => {
    await assert.rejects(review.run(failIfCalled), chap.RunUnsettled);
    throw new RangeError("declined");
  };
  await assert.rejects(review.run(action), RangeError);
  await assert.rejects(review.run(failIfCalled), {
    constructor: chap.RunFailed,
    message: /declined/,
  });
});

test("a result with no JSON form is returned, and not stored", async () => {
  const { gate, approve } = createWorkspace();
  const review = await gate.request(payment, requestOptions);
  approve(review);
  assert.deepEqual(await review.run(() => new Map([[1, 2]])), new Map([[1, 2]]));
  assert.equal(await review.run(failIfCalled), null);
});

test("an abort ends the wait and leaves the review open", async () => {
  const { gate, approve } = createWorkspace();
  const review = await gate.request(payment, requestOptions);
  const controller = new AbortController();
  const pendingWait = review.wait({ signal: controller.signal });
  controller.abort();
  await assert.rejects(pendingWait, { name: "AbortError" });
  await assert.rejects(review.wait({ signal: controller.signal }), { name: "AbortError" });
  approve(review);
  const { signal } = new AbortController();
  assert.equal((await review.wait({ signal })).outcome, "approved");
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("a guarded function gets the approved input and its extra arguments", async () => {
  const { api, gate } = createWorkspace();
  const transfer = ({ amount }, bank) => `${bank} paid ${amount}`;
  const guarded = gate.guard(transfer, {
    kind: "transfer",
    key: ({ invoice }) => invoice,
    timeout: 0,
  });
  const input = { invoice: "INV-8", amount: 100 };
  await assert.rejects(guarded(input, "Acme"), { outcome: "pending" });
  const [task] = api.task.list({ ...ana, open: true }).tasks;
  assert.deepEqual([task.kind, task.artefact], ["transfer", input]);
  api.decide.override({ ...ana, task_id: task.id, ...halveAmount });
  assert.equal(await guarded(input, "Acme"), "Acme paid 50");
});

test("a misspelt option of the gate is refused", async () => {
  const { coordinator, gate } = createWorkspace();
  assert.throws(
    () => new chap.Gate(coordinator, { ...gateOptions, reviewer: "human:bo" }),
    TypeError,
  );
  await assert.rejects(gate.request(payment, { kind: "k", expires: 1 }), chap.CoordinatorError);
});

test("a gate signs the agent's calls", async () => {
  const coordinator = new chap.Coordinator({ requireSignatures: true });
  const key = chap.newSigningKey();
  coordinator.api.participant.join({ ...ana, type: "human", jwks: { keys: [key.public] } });
  const gate = new chap.Gate(coordinator, {
    ...gateOptions,
    signingKey: chap.newSigningKey().private,
  });
  const review = await gate.request(payment, requestOptions);
  coordinator.signedApi(key.private).decide.approve({ ...ana, task_id: review.taskId });
  assert.equal((await review.wait()).outcome, "approved");
  assert.equal(await review.run(({ amount }) => amount), 100);
  assert.match(
    coordinator.signedApi(key.private).audit.read(ana).entries.at(-1).envelope.sig,
    /^ed25519:/,
  );
});

test("an artefact and a result may be 16 MiB, and the error past the limit gives both sizes", async () => {
  const { gate, approve } = createWorkspace();
  const text = "a".repeat((16 << 20) - 2);
  const review = await gate.request(text, requestOptions);
  approve(review);
  await review.run((approved) => approved.toUpperCase());
  assert.ok((await review.run(failIfCalled)) === text.toUpperCase());
  await assert.rejects(
    gate.request(text + text, { kind: "transfer" }),
    /3355\d{4} bytes.*17825792/,
  );
});
