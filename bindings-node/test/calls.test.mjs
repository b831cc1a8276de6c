import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as chap from "chap-coordinator";
import { PostgresStore } from "chap-coordinator/storage/postgres";
import { SqliteStore } from "chap-coordinator/storage/sqlite";
import {
  agent,
  ana,
  createEnvelope,
  createTempDirectory,
  createWorkspace,
  PYTHON_BINARY,
  runProgram,
  workspace,
} from "./support.mjs";

const { Coordinator, CoordinatorError, E } = chap;
const task = { ...agent, kind: "payment", input: {}, assignee: agent.from };
const deterministicOptions = { deterministicIds: true, deterministicClock: true };

test("dispatch returns an RPC error and the typed API throws it", async () => {
  const { coordinator, api } = createWorkspace();
  const params = { ...task, from: "agent:stranger" };
  const response = coordinator.dispatch(createEnvelope("task.create", params));
  assert.deepEqual([response.id, response.error.code], ["1", E.NOT_AUTHORISED]);
  assert.deepEqual(
    await coordinator.dispatchAsync(createEnvelope("task.create", params)),
    response,
  );
  const isExpectedError = (error) =>
    error instanceof CoordinatorError && error.code === E.NOT_AUTHORISED;
  assert.throws(() => api.task.create(params), isExpectedError);
  await assert.rejects(coordinator.asyncApi.task.create(params), isExpectedError);
});

test("a malformed envelope returns an invalid-request error", async () => {
  const coordinator = new Coordinator();
  for (const invalidCall of [null, 7, [], { method: 1 }]) {
    assert.equal(coordinator.dispatch(invalidCall).error.code, E.REQUEST);
    assert.equal((await coordinator.dispatchAsync(invalidCall)).error.code, E.REQUEST);
  }
});

for (const variant of ["dispatchBatch", "dispatchBatchAsync"]) {
  test(`${variant} commits all of its calls or none`, async () => {
    const { coordinator, api } = createWorkspace();
    const complete = (task_id) => createEnvelope("task.complete", { ...agent, task_id, output: 1 });
    const create = createEnvelope("task.create", task);
    const rolledBack = await coordinator[variant]([create, complete("tsk_none")]);
    assert.ok(rolledBack.every((response) => response.error));
    assert.deepEqual(api.task.list(agent).tasks, []);
    const committed = await coordinator[variant]([create, complete({ $ref: "0.task_id" })]);
    assert.equal(committed[1].result.state, "completed");
  });
}

test("both typed APIs produce the same chain head as Python's", async () => {
  const head = await runProgram(PYTHON_BINARY, [
    "-c",
    `from chap_coordinator import Coordinator
api = Coordinator(deterministic_ids=True, deterministic_clock=True).api
api.participant.join(workspace="wsp_main", from_="human:ana", type="human")
print(api.audit.verify_chain(workspace="wsp_main")["chain_head"])`,
  ]);
  for (const variant of ["api", "asyncApi"]) {
    const api = new Coordinator(deterministicOptions)[variant];
    await api.participant.join({ ...ana, type: "human" });
    assert.equal((await api.audit.verify_chain({ workspace })).chain_head, head);
  }
});

test("a SQLite file outlives its coordinator", (t) => {
  const path = join(createTempDirectory(t), "chap.db");
  const { coordinator, api } = createWorkspace({ store: new SqliteStore(path) });
  const { task_id } = api.task.create(task);
  coordinator.close();
  assert.throws(() => api.task.create(task), { code: E.INTERNAL });
  const reopened = new Coordinator({ store: new SqliteStore(path) });
  assert.equal(reopened.api.task.describe({ ...agent, task_id }).kind, "payment");
});

test("coordinators share a MemoryStore", () => {
  const store = new chap.MemoryStore();
  createWorkspace({ store }).api.task.create(task);
  assert.equal(new Coordinator({ store }).api.task.list(agent).tasks.length, 1);
});

test("an invalid option or store throws on construction", (t) => {
  assert.throws(() => new Coordinator({ requireSignature: true }), /require_signature/);
  assert.throws(() => new Coordinator({ verifyOidc: () => null }), /verifyOidc is not/);
  assert.throws(() => new Coordinator({ verifyVc: true }), /must be a function/);
  assert.throws(() => new Coordinator({ store: { load() {} } }), /store must be/);
  assert.throws(() => new Coordinator(new chap.MemoryStore()), /must not be a Store/);
  assert.throws(() => new PostgresStore("chap.db"), /postgres:/);
  assert.throws(() => new SqliteStore(createTempDirectory(t)), CoordinatorError);
});

test("nested options take camel-case names", () => {
  const credentials = { trustedIssuers: [], audience: "desk" };
  const { api } = new Coordinator({ credentials });
  assert.ok(api.workspace.create(ana));
  assert.ok(api.workspace.describe(ana).profiles.includes("identity-vc/1.0"));
});

test("where signatures are required, only signed calls pass", async () => {
  const coordinator = new Coordinator({ requireSignatures: true });
  const key = chap.newSigningKey();
  coordinator.api.participant.join({ ...agent, type: "agent", jwks: { keys: [key.public] } });
  assert.throws(() => coordinator.api.task.create(task), CoordinatorError);
  assert.ok(coordinator.signedApi(key.private).task.create(task).task_id);
  assert.ok((await coordinator.signedAsyncApi(key.private).task.create(task)).task_id);
  const signed = chap.signEnvelope(createEnvelope("task.create", task), key.private);
  assert.ok(coordinator.dispatch({ ...signed, params: { ...task, kind: "other" } }).error);
  assert.ok(coordinator.dispatch(signed).result.task_id);
});

test("an export verifies until it is changed", async (t) => {
  const { api } = createWorkspace();
  api.task.create(task);
  const path = join(createTempDirectory(t), "log.jsonl");
  const { lines } = api.audit.export(ana);
  const head = api.audit.verify_chain(ana).chain_head;
  writeFileSync(path, lines);
  assert.equal((await chap.verify(path, { head })).ok, true);
  assert.equal((await chap.verify(path, { head: chap.contentHash("other") })).ok, false);
  writeFileSync(path, lines.replace('"payment"', '"present"'));
  assert.equal((await chap.verify(path)).ok, false);
  await assert.rejects(chap.verify(`${path}.missing`), CoordinatorError);
});

test("a diff round-trips, and an inapplicable patch throws", () => {
  const [before, after] = [
    { a: [1, 2], b: "x" },
    { a: [1, 3], c: null },
  ];
  assert.deepEqual(chap.applyJsonPatch(before, chap.diff(before, after)), after);
  const missing = [{ op: "remove", path: "/z" }];
  assert.throws(() => chap.applyJsonPatch(before, missing), { code: E.PATCH_FAILED });
});
