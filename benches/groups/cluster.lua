-- A wrk script that runs each sign-off in a random workspace. Arguments: a step file and a seed.
-- Each line of the file is a workspace, a token and a body, in which "@task" stands for the task
-- id. As in http_load.lua, the response id encodes the step index and the task id.

local workspaces, steps, pending_requests, threads = {}, {}, {}, {}
failure_count = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  math.randomseed(tonumber(args[2]))
  for line in io.lines(args[1]) do
    local workspace, token, body = line:match("^(%S+) (%S+) (.*)$")
    if not steps[workspace] then
      steps[workspace] = {}
      table.insert(workspaces, workspace)
    end
    local headers = { Authorization = "Bearer " .. token, ["Content-Type"] = "application/json" }
    table.insert(steps[workspace], { headers = headers, body = body })
  end
end

local function build_request(workspace, step_index, task_id)
  local step = steps[workspace][step_index]
  return wrk.format("POST", nil, step.headers, (step.body:gsub("@task", task_id)))
end

function request()
  return table.remove(pending_requests) or build_request(workspaces[math.random(#workspaces)], 1, "")
end

function response(status, _, body)
  local workspace, step_index, task_id = body:match('"id":"([%w_]+):(%d):([^"]*)"')
  step_index = tonumber(step_index)
  if status ~= 200 or not step_index or not body:find('"result":', 1, true) then
    failure_count = failure_count + 1
  elseif step_index < #steps[workspace] then
    task_id = step_index == 1 and body:match('"task_id":"([^"]+)"') or task_id
    table.insert(pending_requests, build_request(workspace, step_index + 1, task_id))
  end
end

function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"calls":%d,"failures":%d,"seconds":%f}',
    summary.requests,
    threads[1]:get("failure_count") + errors.connect + errors.read + errors.write,
    summary.duration / 1e6
  ))
end
