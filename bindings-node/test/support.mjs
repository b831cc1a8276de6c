import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Coordinator, diff, Gate } from "chap-coordinator";

export const PACKAGE_DIRECTORY = join(import.meta.dirname, "..");
export const CHAP_BINARY = join(PACKAGE_DIRECTORY, "../.venv/bin/chap");
export const PYTHON_BINARY = join(PACKAGE_DIRECTORY, "../.venv/bin/python");

export const workspace = "wsp_main";
export const agent = { workspace, from: "agent:payer" };
export const ana = { workspace, from: "human:ana" };
export const gateOptions = { workspace, agent: agent.from, reviewers: [ana.from] };
export const halveAmount = {
  diff: [{ op: "replace", path: "/amount", value: 50 }],
  rationale: "limit",
};

export function createEnvelope(method, params) {
  return { jsonrpc: "2.0", id: "1", method, params };
}

/** Creates an embedded coordinator whose workspace has the agent and one reviewer. */
export function createWorkspace(options) {
  const coordinator = new Coordinator(options);
  const { api } = coordinator;
  const gate = new Gate(coordinator, gateOptions);
  const approve = ({ taskId }) => api.decide.approve({ ...ana, task_id: taskId });
  return { coordinator, api, gate, approve };
}

export function createTempDirectory(t) {
  const directory = mkdtempSync(join(tmpdir(), "chap-node-"));
  t.after(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Returns the program's stdout. Rejects on a timeout or a non-zero exit status. */
export async function runProgram(program, args, options = {}) {
  const settings = { cwd: PACKAGE_DIRECTORY, timeout: 60_000, ...options };
  return (await promisify(execFile)(program, args, settings)).stdout.trim();
}

/** Runs a module that has `chap` and `support` imported, in a child process. */
export function runScript(source, flags = []) {
  const imports = `import * as chap from "chap-coordinator";
    import * as support from "./test/support.mjs";`;
  return runProgram(process.execPath, [...flags, "--input-type=module", "-e", imports + source]);
}

/** Collects process warnings instead of printing them. */
export function captureWarnings(t) {
  const messages = [];
  t.mock.method(process, "emitWarning", (text) => messages.push(text));
  return messages;
}

/** A workspace whose reviewer approves each request at once, as edited by `editArtefact`. */
export function createAutoReviewer(editArtefact = (artefact) => artefact) {
  const { coordinator, api, gate } = createWorkspace();
  const artefacts = [];
  coordinator.onAudit((_, { envelope: { method, params } }) => {
    if (method !== "task.complete") return;
    const [task] = api.task.list({ ...ana, open: true }).tasks;
    artefacts.push(params.output);
    const patch = diff(params.output, editArtefact(structuredClone(params.output)));
    if (patch.length === 0) api.decide.approve({ ...ana, task_id: task.id });
    else api.decide.override({ ...ana, task_id: task.id, diff: patch, rationale: "edit" });
  });
  const listMethods = () => api.audit.read(ana).entries.map((entry) => entry.envelope.method);
  const readLog = () => JSON.stringify(api.audit.read(ana).entries);
  return { coordinator, gate, artefacts, listMethods, readLog };
}
