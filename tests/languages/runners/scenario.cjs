const { readFileSync } = require("node:fs");
const { Coordinator } = require("../../../bindings-node");

const coordinator = new Coordinator({ deterministicIds: true, deterministicClock: true });
for (const line of readFileSync(process.argv[2], "utf8").trimEnd().split("\n")) {
  console.log(JSON.stringify(coordinator.dispatch(JSON.parse(line))));
}
