// Prints sign-offs per second for the parameters that node.py sends on stdin. The calls match
// workloads.py.
import { json } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { Coordinator } from "../../bindings-node/build/index.js";

const { callStyle, seconds, roundSize, artefacts, diff, workspace, admin, agent, reviewer } =
  await json(process.stdin);

function createWorkspace() {
  const coordinator = new Coordinator({ enableChain: true });
  const { api } = coordinator;
  api.workspace.create({ workspace, from: admin });
  api.participant.join({ workspace, from: admin, type: "human", role: "admin" });
  api.participant.join({ workspace, from: reviewer, type: "human", role: "reviewer" });
  api.participant.join({ workspace, from: agent, type: "agent", role: "drafter" });
  return coordinator;
}

let coordinator;

function unwrapResult({ result, error }) {
  if (error) throw new Error(`JSON-RPC error ${error.code}: ${error.message}`);
  return result;
}

function bindMethod(method) {
  const [group, verb] = method.split(".");
  const buildEnvelope = (params) => ({ jsonrpc: "2.0", id: "1", method, params });
  return {
    dispatch: (params) => unwrapResult(coordinator.dispatch(buildEnvelope(params))),
    dispatchAsync: (params) => coordinator.dispatchAsync(buildEnvelope(params)).then(unwrapResult),
    api: (params) => coordinator.api[group][verb](params),
    asyncApi: (params) => coordinator.asyncApi[group][verb](params),
  }[callStyle];
}

const METHODS = ["task.create", "task.complete", "review.request", "decide.override"];
const [createTask, completeTask, requestReview, overrideArtefact] = METHODS.map(bindMethod);

const from = agent;
const buildTaskParams = (input) => ({ workspace, from, kind: "payment", assignee: agent, input });
const buildOverrideParams = (task_id) => ({
  workspace,
  from: reviewer,
  task_id,
  diff,
  rationale: "over the limit",
});

function runSignOff(artefact) {
  const { task_id } = createTask(buildTaskParams(artefact));
  completeTask({ workspace, from, task_id, output: artefact });
  requestReview({ workspace, from, task_id, to: [reviewer], artefact });
  overrideArtefact(buildOverrideParams(task_id));
}

async function runSignOffAsync(artefact) {
  const { task_id } = await createTask(buildTaskParams(artefact));
  await completeTask({ workspace, from, task_id, output: artefact });
  await requestReview({ workspace, from, task_id, to: [reviewer], artefact });
  await overrideArtefact(buildOverrideParams(task_id));
}

/** Returns the seconds for `roundSize` sign-offs on a new coordinator, after garbage collection. */
async function measureRound() {
  const isAsync = callStyle === "dispatchAsync" || callStyle === "asyncApi";
  coordinator = createWorkspace();
  globalThis.gc();
  await setImmediate();
  const start = performance.now();
  for (let count = 0; count < roundSize; count++) {
    const artefact = artefacts[count % artefacts.length];
    if (isAsync) await runSignOffAsync(artefact);
    else runSignOff(artefact);
  }
  return (performance.now() - start) / 1000;
}

async function measureRate(duration) {
  let [count, elapsed] = [0, 0];
  for (; elapsed < duration; count += roundSize) elapsed += await measureRound();
  return count / elapsed;
}

await measureRate(seconds / 5);
process.stdout.write(`${await measureRate(seconds)}\n`);
