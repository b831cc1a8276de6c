// Times the gate for each artefact on standard input. See jobs/gates.py.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { Coordinator, Gate } from "../../bindings-node/build/index.js";
import { SqliteStore } from "../../bindings-node/build/storage/sqlite.js";

const [dbPath, workspace, agent, from] = process.argv.slice(2);
const coordinator = new Coordinator({ store: new SqliteStore(dbPath) });
const gate = new Gate(coordinator, { workspace, agent, reviewers: [from] });

async function measureMs(action) {
  const start = performance.now();
  const result = await action();
  return [performance.now() - start, result];
}

for await (const line of createInterface({ input: process.stdin })) {
  const artefact = JSON.parse(line);
  const [requestMs, review] = await measureMs(() => gate.request(artefact, { kind: "payment" }));
  const task_id = review.taskId;
  coordinator.api.decide.approve({ workspace, from, task_id });
  const [runMs] = await measureMs(() => review.run(() => "paid"));
  const filter = { task_id };
  const [historyMs, page] = await measureMs(() =>
    coordinator.api.audit.read({ workspace, from, filter }),
  );
  assert.equal(page.entries.at(-1).envelope.params.result, "paid");
  process.stdout.write(`${requestMs + runMs} ${historyMs}\n`);
}
