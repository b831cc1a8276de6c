import assert from "node:assert/strict";
import { test } from "node:test";
import { Coordinator, CoordinatorError, E } from "chap-coordinator";
import { agent, ana, captureWarnings, createWorkspace, workspace } from "./support.mjs";

const task = { ...agent, kind: "payment", input: {}, assignee: agent.from };
const defaultProfiles = ["core/1.0", "review/1.0", "routing/1.0", "whisper/1.0"];

test("a listener receives every entry in order until it is removed", async () => {
  const received = [];
  const { coordinator, api, gate } = createWorkspace({
    onAudit: ({ id }, entry) => received.push([id, entry]),
  });
  let callCount = 0;
  const removeListener = coordinator.onAudit(() => callCount++);
  api.task.create(task);
  removeListener();
  await coordinator.asyncApi.task.create(task);
  await gate.request({}, { kind: "k" });
  const { entries } = api.audit.read(ana);
  assert.deepEqual(
    received,
    entries.map((entry) => [workspace, entry]),
  );
  assert.equal(callCount, 1);
});

test("a listener may call the coordinator, and its exception only causes a warning", (t) => {
  const messages = captureWarnings(t);
  const { coordinator, api } = createWorkspace();
  const kinds = [];
  coordinator.onAudit((_, { envelope }) => {
    if (envelope.params.kind === "payment") api.task.create({ ...task, kind: "echo" });
    throw new Error("broken");
  });
  coordinator.onAudit((_, { envelope }) => kinds.push(envelope.params.kind));
  assert.ok(api.task.create(task).task_id);
  assert.deepEqual(kinds, ["payment", "echo"]);
  assert.equal(messages.filter((text) => text.includes("broken")).length, 2);
});

for (const variant of ["api", "asyncApi"]) {
  test(`a hook supplies its result to ${variant}, and may call the coordinator`, async () => {
    const routingPolicy = ({ id }, candidates) => {
      const { kind } = api.task.describe({ ...agent, task_id: id });
      return { selected: candidates.at(-1), rationale: { kind } };
    };
    const { coordinator, api } = createWorkspace({ defaultProfiles, routingPolicy });
    const { task_id } = api.task.create(task);
    const candidates = [agent.from, ana.from];
    const routed = await coordinator[variant].task.route({ ...agent, task_id, candidates });
    assert.equal(routed.selected, ana.from);
  });
}

const FAILING_VERIFIERS = {
  throws: () => assert.fail("secret"),
  "is async": async () => ({ sub: "ana" }),
  "returns nothing": () => {},
};

for (const [name, verifyOidcToken] of Object.entries(FAILING_VERIFIERS)) {
  test(`a verifier that ${name} rejects the token`, (t) => {
    captureWarnings(t);
    const { api } = new Coordinator({ verifyOidcToken });
    assert.throws(
      () => api.participant.join({ ...ana, type: "human", oidc_token: "token" }),
      (error) =>
        error instanceof CoordinatorError &&
        error.code === E.OIDC_TOKEN_INVALID &&
        !error.message.includes("secret"),
    );
  });
}

test("whispers that are due can be lapsed", () => {
  const { coordinator, api } = createWorkspace({ defaultProfiles });
  const { task_id } = api.task.create(task);
  const question = { question: "Pay?", to: [ana.from], deadline_ms: 60_000 };
  api.whisper.ask({ ...agent, task_id, ...question, default_if_lapsed: "no" });
  assert.deepEqual(coordinator.checkWhisperLapses(workspace), []);
  assert.equal(coordinator.checkWhisperLapses(workspace, "2999-01-01T00:00:00Z").length, 1);
});
