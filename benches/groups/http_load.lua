-- A wrk script that runs sign-offs. Arguments: a token and a body for each step, in which "@task"
-- stands for the task id. wrk has no per-connection state, so the response id encodes the step
-- index and the task id.

local steps, pending_requests, threads = {}, {}, {}
failure_count, sign_off_count = 0, 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for index = 1, #args, 2 do
    local headers = { Authorization = "Bearer " .. args[index], ["Content-Type"] = "application/json" }
    table.insert(steps, { headers = headers, body = args[index + 1] })
  end
end

local function build_request(step_index, task_id)
  local step = steps[step_index]
  return wrk.format("POST", nil, step.headers, (step.body:gsub("@task", task_id)))
end

function request()
  return table.remove(pending_requests) or build_request(1, "")
end

function response(status, _, body)
  local step_index, task_id = body:match('"id":"(%d):([^"]*)"')
  step_index = tonumber(step_index)
  if status ~= 200 or not step_index or not body:find('"result":', 1, true) then
    failure_count = failure_count + 1
  elseif step_index < #steps then
    task_id = step_index == 1 and body:match('"task_id":"([^"]+)"') or task_id
    table.insert(pending_requests, build_request(step_index + 1, task_id))
  elseif body:find('"state":"completed"', 1, true) then
    sign_off_count = sign_off_count + 1
  end
end

function done(summary, latency)
  local errors, thread = summary.errors, threads[1]
  print(string.format(
    '{"calls":%d,"sign_offs":%d,"failures":%d,"seconds":%f,"p99_ms":%f}',
    summary.requests,
    thread:get("sign_off_count"),
    thread:get("failure_count") + errors.connect + errors.read + errors.write,
    summary.duration / 1e6,
    latency:percentile(99) / 1000
  ))
end
