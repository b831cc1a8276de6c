import { appendFileSync } from "node:fs";
import { Coordinator, Gate } from "chap-coordinator";
import { SqliteStore } from "chap-coordinator/storage/sqlite";

const gate = new Gate(new Coordinator({ store: new SqliteStore("chap.db") }), {
  workspace: "wsp_payments",
  agent: "agent:payer",
  reviewers: ["human:ana@example.org"],
});
const payment = { invoice: "INV-7", amount: 500, to: "acct-9" };
const review = await gate.request(payment, { kind: "transfer", key: "INV-7" });
console.log(review.taskId);
await review.wait();
await review.run((approved) => appendFileSync("ledger.txt", `${JSON.stringify(approved)}\n`));
