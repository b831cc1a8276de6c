import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { canonicalize, contentHash, NoJsonForm } from "chap-coordinator";
import { agent, createEnvelope, createWorkspace } from "./support.mjs";

const toCanonicalText = (value) => canonicalize(value).toString();
const cycle = { list: [] };
cycle.list.push(cycle);

const LOSSY_VALUES = {
  NaN: Number.NaN,
  Infinity: Number.POSITIVE_INFINITY,
  "a boxed NaN": Object(Number.NaN),
  "a Map": new Map([["a", 1]]),
  "a Set": new Set([1]),
  "a promise": Promise.resolve(1),
  "an error": new Error("lost"),
  "a function": () => 1,
  "an unsafe BigInt": 2n ** 53n,
  "a cycle": cycle,
  "a toJSON that returns NaN": { toJSON: () => Number.NaN },
};

for (const [name, value] of Object.entries(LOSSY_VALUES)) {
  test(`${name} is refused with its path, and nothing is logged`, async () => {
    const { coordinator, api, gate } = createWorkspace();
    const input = { lines: [0, value] };
    const call = createEnvelope("task.create", {
      ...agent,
      kind: "k",
      assignee: agent.from,
      input,
    });
    const isExpectedError = (error) =>
      error instanceof NoJsonForm && error.message.includes(".lines[1]");
    assert.throws(() => coordinator.dispatch(call), isExpectedError);
    assert.throws(() => coordinator.dispatchBatch([call]), isExpectedError);
    assert.throws(() => api.task.create(call.params), isExpectedError);
    await assert.rejects(coordinator.dispatchAsync(call), isExpectedError);
    // The gate encodes a Set and a BigInt.
    if (!(value instanceof Set) && typeof value !== "bigint")
      await assert.rejects(gate.request(input, { kind: "k" }), isExpectedError);
    assert.deepEqual(api.task.list(agent).tasks, []);
  });
}

test("undefined and Date behave as in JSON.stringify", () => {
  const value = { a: undefined, b: [undefined], c: new Date(0), d: new Date(Number.NaN), e: {} };
  assert.equal(toCanonicalText(value), JSON.stringify(value));
});

test("a safe BigInt is a number", () => {
  assert.equal(toCanonicalText({ n: 1n - 2n ** 53n }), '{"n":-9007199254740991}');
});

test("a value may appear twice, have no prototype, or come from another realm", () => {
  const shared = { n: null };
  const value = [shared, shared, Object.create(null), runInNewContext("({})")];
  assert.equal(toCanonicalText(value), '[{"n":null},{"n":null},{},{}]');
});

test("endless nesting is refused without overflowing the stack", () => {
  let value = [];
  for (let level = 0; level < 100_000; level++) value = [value];
  assert.throws(() => toCanonicalText(value), /nested too deeply/);
  assert.throws(() => toCanonicalText({ toJSON: () => value }), /nested too deeply/);
});

test("a __proto__ key stays data", async () => {
  const { gate, approve } = createWorkspace();
  const source = '{"__proto__":{"admin":true},"n":null}';
  const review = await gate.request(JSON.parse(source), { kind: "k" });
  approve(review);
  const approved = await review.run((artefact) => artefact);
  assert.equal(JSON.stringify(approved), source);
  assert.equal(approved.admin, undefined);
});

test("the content hash is of the canonical form", () => {
  const digest = createHash("sha256").update('{"a":"é","b":1.5}').digest("hex");
  assert.equal(contentHash({ b: 1.5, a: "é" }), `sha256:${digest}`);
});
