import assert from "node:assert/strict";
import { test } from "node:test";
import { Gate, NoJsonForm, toArtefact } from "chap-coordinator";
import { ana, createAutoReviewer, createWorkspace, gateOptions } from "./support.mjs";

const createValues = () => ({
  id: 2n ** 64n,
  count: 6.02e23,
  tags: new Set(["ben", "ana"]),
  file: Buffer.from("a"),
  empty: new Uint8Array(),
});

function editOpenTask(api, path, value) {
  const [task] = api.task.list({ ...ana, open: true }).tasks;
  const diff = [{ op: "replace", path, value }];
  return api.decide.override({ ...ana, task_id: task.id, diff, rationale: "edit" });
}

test("guard shows every digit, and converts edits back", async () => {
  const edits = { id: "18446744073709551617", count: `7${"0".repeat(23)}`, tags: ["ana", "cy"] };
  const { gate, artefacts } = createAutoReviewer((artefact) => ({ ...artefact, ...edits }));
  const result = await gate.guard((input) => input, { kind: "echo" })(createValues());
  assert.deepEqual(artefacts[0], {
    id: "18446744073709551616",
    count: "602000000000000000000000",
    tags: ["ana", "ben"],
    file: { type: "Buffer", data: [97] },
    empty: {},
  });
  const expected = { id: 2n ** 64n + 1n, count: 7e23, tags: new Set(["ana", "cy"]) };
  assert.deepEqual(result, { ...createValues(), ...expected });
});

test("a resumed review restores the types of its values", async () => {
  const { gate, approve } = createWorkspace();
  const review = await gate.request(createValues(), { kind: "echo" });
  approve(review);
  assert.deepEqual(await gate.review(review.taskId).run((input) => input), createValues());
});

test("a cycle through a Set has no JSON form", () => {
  const members = new Set();
  assert.throws(() => toArtefact(members.add(members)), NoJsonForm);
});

test("a schema refuses an edit, and a refinement reopens the review", async () => {
  const { gate, api } = createWorkspace();
  const convert = () => ({ properties: { amount: { type: "number" } } });
  const validate = ({ amount }) => (amount % 10 ? { issues: [{ message: "not a multiple" }] } : {});
  const schema = { "~standard": { jsonSchema: { input: convert, output: convert }, validate } };
  const options = { kind: "pay", key: () => "once", timeout: 0, schema };
  const pay = gate.guard(({ amount }) => amount, options);
  await assert.rejects(pay({ amount: 500 }), { outcome: "pending" });
  assert.throws(() => editOpenTask(api, "/amount", "5O"), /\/amount must be of type number/);
  editOpenTask(api, "/amount", 55);
  await assert.rejects(pay({ amount: 500 }), { outcome: "pending", reason: /not a multiple/ });
  editOpenTask(api, "/amount", 50);
  assert.equal(await pay({ amount: 500 }), 50);
});

test("empty reviewers are refused", async () => {
  const { gate, coordinator } = createWorkspace();
  const options = { kind: "pay", reviewers: [] };
  assert.throws(() => new Gate(coordinator, { ...gateOptions, reviewers: [] }), /not be empty/);
  assert.throws(() => gate.guard(() => {}, options), /not be empty/);
  await assert.rejects(gate.request({}, options), /not be empty/);
});
