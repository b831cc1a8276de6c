import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { pbkdf2 } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import * as chap from "chap-coordinator";
import * as support from "./support.mjs";

const {
  ana,
  CHAP_BINARY,
  createWorkspace,
  halveAmount,
  runProgram,
  gateOptions,
  PYTHON_BINARY,
  createTempDirectory,
  runScript,
} = support;
const require = createRequire(import.meta.url);

test("import and require give the same classes", async () => {
  const imported = { ...chap };
  for (const [name, value] of Object.entries(require("chap-coordinator"))) {
    assert.equal(imported[name], value, name);
  }
  const { SqliteStore } = await import("chap-coordinator/storage/sqlite");
  assert.equal(SqliteStore, chap.SqliteStore);
  assert.equal(require("chap-coordinator/storage/sqlite").SqliteStore, SqliteStore);
});

test("a thousand waits block neither libuv's thread pool nor async calls", async () => {
  const { coordinator, gate, approve } = createWorkspace();
  const requests = Array.from({ length: 1000 }, (_, index) =>
    gate.request({ index }, { kind: "k" }),
  );
  const reviews = await Promise.all(requests);
  let completedCount = 0;
  const waits = reviews.map(async (review, index) => {
    const params = { ...ana, task_id: review.taskId, timeout: 600 };
    const status = await (index % 2 ? review.wait() : coordinator.asyncApi.task.wait(params));
    completedCount++;
    return status;
  });
  await readFile(new URL(import.meta.url));
  await promisify(pbkdf2)("a", "b", 1, 8, "sha256");
  await coordinator.asyncApi.workspace.describe(ana);
  assert.equal(completedCount, 0);
  reviews.forEach(approve);
  for (const [index, { outcome, artefact }] of (await Promise.all(waits)).entries()) {
    assert.deepEqual([outcome, artefact], ["approved", { index }]);
  }
});

test("a wait keeps the process alive across garbage collection, and an idle coordinator does not", async (t) => {
  const source = `
    const store = new chap.SqliteStore(${JSON.stringify(join(createTempDirectory(t), "chap.db"))});
    globalThis.workspace = support.createWorkspace({ store, onAudit() {}, routingPolicy() {} });
    const review = await workspace.gate.request({}, { kind: "k" });
    await review.wait({ signal: AbortSignal.timeout(20) }).catch(() => {});
    setTimeout(gc, 20);
    console.log((await review.wait({ timeout: 0.3 })).outcome);`;
  assert.equal(await runScript(source, ["--expose-gc"]), "pending");
});

test("a coordinator whose hook refers to it is collected", async () => {
  const source = `
    const weakReference = (() => {
      const coordinator = new chap.Coordinator({ routingPolicy: () => coordinator });
      return new WeakRef(coordinator);
    })();
    await new Promise(setImmediate);
    gc();
    console.log(weakReference.deref());`;
  assert.equal(await runScript(source, ["--expose-gc"]), "undefined");
});

function startWorker(path, body) {
  const source = `(async () => {
    const { parentPort } = require("node:worker_threads");
    const chap = require(${JSON.stringify(require.resolve("chap-coordinator"))});
    const store = new chap.SqliteStore(${JSON.stringify(path)});
    const coordinator = new chap.Coordinator({ store, routingPolicy() {} });
    const gate = new chap.Gate(coordinator, ${JSON.stringify(gateOptions)});
    const review = await gate.request({ amount: 100 }, { kind: "k", key: "INV-7" });
    const pendingWait = review.wait();
    parentPort.postMessage(review.taskId);
    await pendingWait;
    ${body}
  })()`;
  return new Worker(source, { eval: true });
}

test("worker threads share one run, and one may be terminated while it waits", async (t) => {
  const path = join(createTempDirectory(t), "chap.db");
  const { approve } = createWorkspace({ store: new chap.SqliteStore(path) });
  const body = `let runCount = 0;
    await review.run(() => ++runCount).catch((error) => {
      if (!(error instanceof chap.RunUnsettled)) throw error;
    });
    parentPort.postMessage(runCount);`;
  const workers = Array.from({ length: 4 }, () => startWorker(path, body));
  const [[taskId]] = await Promise.all(workers.map((worker) => once(worker, "message")));
  await workers.pop().terminate();
  const runs = Promise.all(workers.map((worker) => once(worker, "message")));
  approve({ taskId });
  assert.deepEqual((await runs).flat().sort(), [0, 0, 1]);
});

test("a process whose only user of the addon was a worker exits cleanly", async (t) => {
  const workerSource = `const chap = require("chap-coordinator");
    const store = new chap.SqliteStore(${JSON.stringify(join(createTempDirectory(t), "chap.db"))});
    new chap.Gate(new chap.Coordinator({ store }), ${JSON.stringify(gateOptions)})
      .request({}, { kind: "k" }).then((review) => review.wait({ timeout: 0.05 }));`;
  const mainSource = `const { Worker } = require("node:worker_threads");
    new Worker(${JSON.stringify(workerSource)}, { eval: true })
      .on("exit", (status) => setTimeout(console.log, 500, "ended with " + status));`;
  assert.equal(await runProgram(process.execPath, ["-e", mainSource]), "ended with 0");
});

test("an agent waits on a SQLite file while a Python process decides", async (t) => {
  const path = join(createTempDirectory(t), "chap.db");
  const { gate } = createWorkspace({ store: new chap.SqliteStore(path) });
  const review = await gate.request({ amount: 100 }, { kind: "transfer" });
  const source = `import json, sys
from chap_coordinator import Coordinator, SqliteStore
Coordinator(store=SqliteStore(sys.argv[1])).api.decide.override(json.loads(sys.argv[2]))`;
  const params = JSON.stringify({ ...ana, task_id: review.taskId, ...halveAmount });
  const [status] = await Promise.all([
    review.wait({ timeout: 60 }),
    runProgram(PYTHON_BINARY, ["-c", source, path, params]),
  ]);
  assert.deepEqual(status.decided_by, [ana.from]);
  assert.equal(await review.run(({ amount }) => amount), 50);
});

async function startServer(t, db, port) {
  const server = spawn(CHAP_BINARY, ["serve", "--db", db, "--listen", `127.0.0.1:${port}`], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  t.after(() => server.kill("SIGKILL"));
  let stdout = "";
  for await (const chunk of server.stdout.iterator({ destroyOnReturn: false })) {
    stdout += chunk;
    const [url] = stdout.match(/http:\/\/127\.0\.0\.1:\d+(?=\D)/) ?? [];
    if (url) return { server, url: new URL(url) };
  }
  assert.fail("the server did not start");
}

test("a wait and a request through connect survive a server restart", async (t) => {
  const db = join(createTempDirectory(t), "chap.db");
  const createToken = (uri) =>
    runProgram(CHAP_BINARY, [
      "token",
      "create",
      uri,
      "--db",
      db,
      "--workspace",
      gateOptions.workspace,
    ]);
  const [reviewerToken, agentToken] = [
    await createToken(ana.from),
    await createToken(gateOptions.agent),
  ];
  const { server, url } = await startServer(t, db, 0);
  const gate = new chap.Gate(chap.connect(url, { token: agentToken }), gateOptions);
  const review = await gate.request({ amount: 100 }, { kind: "transfer" });
  const decision = { ...ana, task_id: review.taskId, ...halveAmount };
  await assert.rejects(gate.coordinator.asyncApi.decide.override(decision), chap.CoordinatorError);

  const pendingWait = review.wait({ timeout: 60 });
  server.kill("SIGKILL");
  await once(server, "exit");
  const secondRequest = gate.request({ amount: 7 }, { kind: "transfer" });
  await startServer(t, db, url.port);
  const { api } = chap.connect(url, { token: reviewerToken });
  api.decide.override(decision);
  assert.equal((await pendingWait).outcome, "approved");
  assert.equal(await review.run(({ amount }) => amount), 50);
  await secondRequest;
  assert.equal(api.task.list(ana).tasks.length, 2);
});
