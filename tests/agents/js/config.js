// The configuration that pytest sends on stdin, and the reviewer's calls over plain HTTP.
import { json } from "node:stream/consumers";

export const config = await json(process.stdin);

export async function decide(method, params) {
  const response = await fetch(`${config.url}/chap`, {
    method: "POST",
    headers: { Authorization: `Bearer ${config.ana}` },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method,
      params: { workspace: config.workspace, from: "human:ana", ...params },
    }),
  });
  const { error } = await response.json();
  if (error) throw new Error(error.message);
}

export function edit(taskId, path, value) {
  const diff = [{ op: "add", path, value }];
  return decide("decide.override", { task_id: taskId, diff, rationale: "capped" });
}
