// Times one capability call, in memory, for each artefact on standard input. See jobs/gates.py.
import { createInterface } from "node:readline";
import { CapabilityHost } from "../../bindings-node/build/host.js";
import { SqliteStore } from "../../bindings-node/build/storage/sqlite.js";

const host = new CapabilityHost("bench", { store: new SqliteStore(":memory:"), policy: {} });
host.register({ id: "pay", version: "1" }, ({ amount }) => ({ amount }));

for await (const line of createInterface({ input: process.stdin })) {
  const [payload, start] = [JSON.parse(line), performance.now()];
  const { success } = await host.invoke("pay", payload);
  if (!success) throw new Error('invocation of capability "pay" failed');
  process.stdout.write(`${performance.now() - start}\n`);
}
