# Times the gate for each artefact on standard input. See jobs/gates.py.

require "benchmark"
require "json"
require "chap"

DB_PATH, WORKSPACE, AGENT, REVIEWER = ARGV
COORDINATOR = Chap::Coordinator.open_store(DB_PATH, nil)
gate = Chap::Gate.new(COORDINATOR, WORKSPACE, AGENT, [REVIEWER])

def send_call(method, **params)
  params = { workspace: WORKSPACE, from: REVIEWER, **params }
  response = COORDINATOR.dispatch({ jsonrpc: "2.0", id: 1, method: method, params: params }.to_json)
  raise response if response.start_with?('{"error"')
end

$stdout.sync = true
$stdin.set_encoding("utf-8").each_line do |artefact|
  task_id = nil
  request_seconds = Benchmark.realtime { task_id = gate.request(artefact, "payment") }
  send_call("decide.approve", task_id: task_id)
  run_seconds = Benchmark.realtime { gate.claim(task_id).ticket.tap(&:artefact).succeeded('"paid"') }
  history_seconds = Benchmark.realtime { send_call("audit.read", filter: { task_id: task_id }) }
  puts "#{(request_seconds + run_seconds) * 1000} #{history_seconds * 1000}"
end
