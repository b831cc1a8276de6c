import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { CapabilityHost } from "chap-coordinator/host";
import { SqliteStore } from "chap-coordinator/storage/sqlite";
import { CHAP_BINARY, createTempDirectory, PACKAGE_DIRECTORY, runProgram } from "./support.mjs";

const pay = { id: "pay", version: "1" };
const approvalRequired = { ...pay, autonomy: { tier: "approval_required" } };
const ana = { workspace: "wsp_evidence", from: "human:ana" };

for (const storage of ["in memory", "on disk"]) {
  function createHost(t, options, descriptor = pay, handler = undefined) {
    const store = new SqliteStore(
      storage === "on disk" ? join(createTempDirectory(t), "chap.db") : ":memory:",
    );
    const host = new CapabilityHost("shop", { store, policy: {}, reviewers: ana.from, ...options });
    const executed = [];
    host.register(descriptor, handler ?? ((payload) => executed.push(payload)));
    const listEventTypes = async ({ correlation }) =>
      (await host.replay(correlation.correlation_id)).map((event) => event.event_type);
    const requestApproval = async (payload) => ({
      ...ana,
      task_id: (await host.invoke("pay", payload)).denial.details.task_id,
    });
    return {
      host,
      store,
      executed,
      listEventTypes,
      requestApproval,
      decide: host.coordinator.api.decide,
    };
  }

  describe(`a host ${storage}`, () => {
    test("records a handler's events in order, and nested calls with their cause", async (t) => {
      const { host, listEventTypes } = createHost(t);
      host.register({ id: "outer", version: "1" }, async (_, context) => {
        await Promise.all([context.emit("first"), context.emit("second")]);
        const inner = await context.invoke("pay");
        void context.emit("unawaited");
        return inner.correlation.causation_id;
      });
      const result = await host.invoke("outer");
      assert.equal(result.data, result.invocation_id);
      const [started, completed] = ["execution_started", "execution_completed"];
      assert.deepEqual(await listEventTypes(result), [
        started,
        "first",
        "second",
        started,
        completed,
        "unawaited",
        completed,
      ]);
      assert.match(
        (await host.exportBundle(result.correlation.correlation_id)).root_hash,
        /^[0-9a-f]{64}$/,
      );
    });

    test("returns a denial without running the handler", async (t) => {
      const guardrail = { id: "rail", capabilityIdPattern: "p*", maxRiskLevel: "low" };
      for (const [code, options, descriptorFields] of [
        ["policy_blocked", { policy: { block_capability_ids: ["p*"] } }, {}],
        ["policy_blocked", { policy: join(createTempDirectory(t), "missing.json") }, {}],
        ["budget_exceeded", {}, { autonomy: { actionLimit: 0 } }],
        ["input_schema_validation_failed", {}, { inputSchema: { required: ["to"] } }],
        ["risk_tier_exceeded", { safety: { maxRiskTier: "medium" } }, { risk: "high" }],
        ["safety_blocked", { safety: { guardrails: [guardrail] } }, { risk: "high" }],
      ]) {
        const { host, executed } = createHost(t, options, { ...pay, ...descriptorFields });
        const { success, denial } = await host.invoke("pay");
        assert.deepEqual([success, denial.code, executed], [false, code, []]);
      }
    });

    test("records any thrown value as a failure, with secrets redacted", async (t) => {
      for (const thrown of [new RangeError("password=hunter2-x \ud800"), null]) {
        const { host } = createHost(t, {}, pay, () => Promise.reject(thrown));
        const { outcome, error } = await host.invoke("pay", {}, { correlationId: "c" });
        assert.deepEqual([outcome, error.type], ["failure", thrown?.name ?? "Error"]);
        assert.doesNotMatch(JSON.stringify(await host.replay("c")), /hunter2/);
      }
    });

    test("aborts a handler at its timeout, with an indeterminate outcome", async (t) => {
      const waitForAbort = (_, { signal }) =>
        new Promise((resolve) => signal.addEventListener("abort", resolve));
      const { host } = createHost(t, {}, { ...pay, timeout: 0.02 }, waitForAbort);
      const { outcome, error } = await host.invoke("pay");
      assert.deepEqual([outcome, error.type], ["indeterminate", "TimeoutError"]);
    });

    test("runs an edited call once among parallel callers", async (t) => {
      const { host, executed, requestApproval, decide } = createHost(t, {}, approvalRequired);
      const diff = [{ op: "replace", path: "/arguments/amount", value: 50 }];
      decide.override({ ...(await requestApproval({ amount: 500 })), diff, rationale: "limit" });
      await Promise.all(Array.from({ length: 8 }, () => host.invoke("pay", { amount: 500 })));
      assert.deepEqual(executed, [{ amount: 50 }]);
    });

    test("runs the approved payload after a wait, despite a mutation by the caller", async (t) => {
      const { host, executed, requestApproval, decide } = createHost(t, {}, approvalRequired);
      const payload = { to: ["acct-9"] };
      const review = await requestApproval(payload);
      const pendingResult = host.invoke("pay", payload, { wait: 30, correlationId: "c" });
      payload.to.push("eve");
      while ((await host.replay("c")).length === 0);
      decide.approve(review);
      assert.equal((await pendingResult).success, true);
      assert.deepEqual(executed, [{ to: ["acct-9"] }]);
    });

    test("denies a rejected call", async (t) => {
      const { host, executed, requestApproval, decide } = createHost(t, {}, approvalRequired);
      decide.reject({ ...(await requestApproval({})), comment: "no" });
      assert.deepEqual([(await host.invoke("pay")).denial.code, executed], ["approval_denied", []]);
    });

    test("replays a known invocation", async (t) => {
      const { host, executed } = createHost(t);
      await host.invoke("pay", {}, { invocationId: "inv_1" });
      const { replayed, data } = await host.invoke("pay", {}, { invocationId: "inv_1" });
      assert.deepEqual([replayed, data, executed.length], [true, 1, 1]);
    });

    test("refuses a misspelt option", async (t) => {
      assert.throws(() => createHost(t, { polcy: {} }), /polcy/);
      assert.throws(() => createHost(t, {}, { ...pay, autonomy: { teir: "supervised" } }), /teir/);
      await assert.rejects(
        createHost(t).host.invoke("pay", {}, { invocationID: "inv_1" }),
        /invocation_i/,
      );
    });

    if (storage === "on disk") {
      test("runs nothing if the start cannot be stored", async (t) => {
        const { host, store, executed } = createHost(t);
        store.close();
        await assert.rejects(host.invoke("pay"));
        assert.deepEqual(executed, []);
      });
    }
  });
}

test("the documented example runs, and its store verifies", async (t) => {
  const page = readFileSync(join(PACKAGE_DIRECTORY, "../docs/capability-host.md"), "utf8");
  const [, code] = page.match(/```js\n(.*?)```/s);
  const home = createTempDirectory(t);
  const env = { HOME: home, CHP_EVIDENCE_PATH: join(home, "new/evidence.sqlite") };
  await runProgram(process.execPath, ["--input-type=module", "-e", code], { env });
  await runProgram(CHAP_BINARY, ["verify", "--db", env.CHP_EVIDENCE_PATH]);
});
