// Runs one edited approval through the official MCP client, and prints the responses as JSON.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { config, edit } from "./config.js";

const { version, launch, proxied } = config;
const client = new Client(
  { name: "test", version: "1" },
  version >= "2026"
    ? { versionNegotiation: { mode: { pin: version } } }
    : { supportedProtocolVersions: [version] },
);
const callTool = (name, args) => client.callTool({ name, arguments: args });
const callForResult = async (name, args) => (await callTool(name, args)).structuredContent;

async function runSignOff() {
  const { task_id } = await callForResult("request_approval", {
    kind: "pay",
    artefact: { amount: 500 },
  });
  const [decision] = await Promise.all([
    callForResult("wait_for_decision", { task_id }),
    edit(task_id, "/amount", 50),
  ]);
  const claim = await callForResult("claim_approval", { task_id });
  await callForResult("report_result", { task_id, result: "paid" });
  const unlistedToolError = await callTool("chap.decide.approve", { task_id }).catch(
    (error) => error.code,
  );
  return { decision, claim, unlistedToolError };
}

async function callThroughProxy() {
  const first = await callTool("write_file", proxied);
  await edit(first.content[0].text.match(/tsk_\w+/)[0], "/arguments/content", "goodbye");
  return { first, second: await callTool("write_file", proxied) };
}

await client.connect(
  launch
    ? new StdioClientTransport(launch)
    : new StreamableHTTPClientTransport(new URL(`${config.url}/mcp`), {
        requestInit: { headers: { Authorization: `Bearer ${config.payer}` } },
      }),
);
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const responses = await (proxied ? callThroughProxy() : runSignOff());
console.log(
  JSON.stringify({ version: client.getNegotiatedProtocolVersion(), tools, ...responses }),
);
await client.close();
