// The Node half of integration_calls.py. It is evaluated in adapters/ai-sdk, where its imports
// resolve, and prints the invoices for which the action ran.
import { generateText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Coordinator, Gate, NotApproved, PostgresStore, SqliteStore } from "chap-coordinator";
import { CapabilityHost } from "chap-coordinator/host";
import { GatedTools } from "chap-gate-ai-sdk";
import { z } from "zod";

const { integration, location, workspace, agent, reviewer, payment } = JSON.parse(process.argv[1]);
const store = new (location.startsWith("postgres://") ? PostgresStore : SqliteStore)(location);
const coordinator = new Coordinator({ store });
const paidInvoices = [];

function pay({ invoice }) {
  paidInvoices.push(invoice);
  return "paid";
}

function createGate() {
  return new Gate(coordinator, { workspace, agent, reviewers: reviewer });
}

function ignoreNotApproved(error) {
  if (!(error instanceof NotApproved)) throw error;
}

function createModel(finishReason, content) {
  const usage = { inputTokens: {}, outputTokens: {} };
  const doGenerate = { content, finishReason: { unified: finishReason }, usage, warnings: [] };
  return new MockLanguageModelV3({ doGenerate });
}

const guardOptions = { kind: "pay", key: ({ invoice }) => invoice, timeout: 0 };

const integrations = {
  async node_guard() {
    await createGate().guard(pay, guardOptions)(payment).catch(ignoreNotApproved);
  },

  async node_guard_method() {
    class Account {
      id = "acct-1";
      pay = createGate().guard(pay, guardOptions);
    }
    await new Account().pay(payment).catch(ignoreNotApproved);
  },

  async node_host() {
    const host = new CapabilityHost("node-shop", { store: coordinator, reviewers: reviewer });
    const autonomy = { tier: "approval_required" };
    host.register({ id: "payments.pay", version: "1.0.0", autonomy }, pay);
    await host.invoke("payments.pay", payment, { correlationId: "node-host" });
  },

  async ai_sdk() {
    const inputSchema = z.object({ invoice: z.string(), amount: z.number() });
    const tools = { pay: tool({ inputSchema, execute: pay }) };
    const gated = new GatedTools(createGate(), tools, { conversation: payment.invoice });
    const input = JSON.stringify(payment);
    const toolCall = { type: "tool-call", toolCallId: "call_1", toolName: "pay", input };
    const messages = [{ role: "user", content: "Pay the invoice" }];
    const model = createModel("tool-calls", [toolCall]);
    const paused = await generateText({ model, tools: gated.tools, messages });
    messages.push(...(paused.responseMessages ?? paused.response.messages));
    const resumeMessage = await gated.waitResume(messages, { timeout: 0 });
    if (!resumeMessage) return;
    messages.push(resumeMessage);
    await generateText({ model: createModel("stop", []), tools: gated.tools, messages });
  },
};

await integrations[integration]();
coordinator.close();
console.log(JSON.stringify(paidInvoices));
