# Prints sign-offs per second. `build_sign_off_script` in languages.py defines the input.

require "chap"

setup, sign_off = $stdin.read.force_encoding("utf-8").split("\n\n").map(&:lines)
seconds = Float(ARGV[0])
COORDINATOR = Chap::Coordinator.open_store(":memory:", '{"enable_chain": true}')
CREATE_CALL = sign_off.first
CALL_TEMPLATES = sign_off.drop(1).map { |call| call.split("TASK_ID") }

def read_clock = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def send_call(call)
  COORDINATOR.dispatch(call).tap { |response| raise response unless response.include?('"result":') }
end

def measure_rate(duration)
  start = read_clock
  count = 0
  while read_clock - start < duration
    task_id = send_call(CREATE_CALL)[/"task_id":"([^"]+)"/, 1]
    CALL_TEMPLATES.each { |parts| send_call(parts.join(task_id)) }
    count += 1
  end
  count / (read_clock - start)
end

setup.each { |call| send_call(call) }
measure_rate(seconds / 5)
puts measure_rate(seconds)
