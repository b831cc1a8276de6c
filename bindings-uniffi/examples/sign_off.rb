# Pays an invoice once a person has approved it, then exports the log and verifies it.
# The argument is a SQLite file, or a server's URL with the agent's token in CHAP_TOKEN
# and the token of service:auditor in CHAP_AUDITOR_TOKEN.

require "chap"
require "json"

WORKSPACE = "wsp_payments"
AGENT = "agent:payer"
INVOICE = { amount: 500, to: "Café 東京" }.freeze

def pay(payment)
  receipt = "paid #{payment["amount"]} to #{payment["to"]}"
  File.write("ledger.txt", "#{receipt}\n", mode: "a")
  receipt
end

def run_once(gate, task_id)
  claim = gate.claim(task_id)
  ticket = claim.ticket or return JSON.parse(claim.earlier_result)
  begin
    receipt = pay(JSON.parse(ticket.artefact))
  rescue StandardError => e
    ticket.failed(e.message)
    raise
  end
  ticket.succeeded(receipt.to_json)
  receipt
end

def export_log(coordinator, sender, path)
  params = { workspace: WORKSPACE, from: sender }
  File.open(path, "wb") do |file|
    loop do
      call = { jsonrpc: "2.0", id: 1, method: "audit.export", params: params }
      response = JSON.parse(coordinator.dispatch(call.to_json))
      page = response["result"] or raise response["error"]["message"]
      file.write(page["lines"])
      params[:rest] = page["rest"] or break
    end
  end
end

$stdout.sync = true
location = ARGV.fetch(0, "chap.db")
is_remote = location.match?(%r{\Ahttps?://})
coordinator =
  if is_remote
    Chap::Coordinator.connect(location, ENV.fetch("CHAP_TOKEN"))
  else
    Chap::Coordinator.open_store(location)
  end
gate = Chap::Gate.new(coordinator, WORKSPACE, AGENT, ["human:ana@example.org"])

task_id = gate.request(INVOICE.to_json, "transfer", "INV-7")
puts "waiting for #{task_id}"
# A wait holds Ruby's global lock. Short ones let signals and other threads through.
nil while (status = gate.wait_for(task_id, 0.1)).outcome == "pending"
puts "#{status.outcome} by #{status.decided_by.join(", ")}, edited: #{status.edited}"

begin
  puts run_once(gate, task_id)
rescue Chap::ChapError::NotApproved => e
  puts "nothing ran: #{e.reason || e.outcome}"
end

if is_remote # A server lets an agent read only its own tasks.
  auditor = Chap::Coordinator.connect(location, ENV.fetch("CHAP_AUDITOR_TOKEN"))
  export_log(auditor, "service:auditor", "log.jsonl")
else
  export_log(coordinator, AGENT, "log.jsonl")
end
puts Chap.verify_file("log.jsonl")
coordinator.close_store
