-- Makes a fixed number of calls under wrk, each with its own id, and checks every answer.
-- A fixed number, because a timed run abandons calls that the server has already paid for.
-- The arguments come from load.py.

local FOREVER_MS = 1e9
local template, expected, marker, markers, last_id, calls
local pending, granted, answered, rehearsed = {}, 0, 0, false

local function read(path)
  local file = assert(io.open(path))
  local content = file:read("*a")
  file:close()
  return content
end

-- Splits a template once, so that filling in a large one is a single concatenation.
local function compile(text)
  local parts, slots, from = {}, {}, 1
  for first, name, after in text:gmatch("()@(%u+)@()") do
    parts[#parts + 1] = text:sub(from, first - 1)
    parts[#parts + 1] = ""
    slots[#parts] = name == "NEXT" and 1 or 0
    from = after
  end
  parts[#parts + 1] = text:sub(from)
  return function(id)
    for place, offset in pairs(slots) do parts[place] = tostring(id + offset) end
    return table.concat(parts)
  end
end

local function occurrences(text, part)
  local count, last = -1, 0
  while last do
    count, last = count + 1, select(2, text:find(part, last + 1, true))
  end
  return count
end

local function finish(verdict)
  print(verdict)
  io.flush()
  wrk.thread:stop()
end

function init(args)
  template, expected, marker = compile(read(args[1])), compile(read(args[2])), compile(args[3])
  markers, last_id, calls = tonumber(args[4]), tonumber(args[5]), tonumber(args[6])
end

function delay()
  granted = granted + 1
  return granted <= calls and 0 or FOREVER_MS
end

function request()
  -- wrk asks for one request at the start, only to see that it parses.
  if rehearsed then
    last_id = last_id + 1
    pending[last_id] = true
  end
  rehearsed = true
  return wrk.format("POST", nil, nil, template(last_id))
end

function response(status, headers, body)
  local _, before = body:find('"id":', 1, true)
  local id = before and tonumber(body:match("^%d+", before + 1))
  if not (status == 200 and pending[id] and body:find(expected(id), 1, true)) then
    return finish(("WRONG HTTP %d: %s"):format(status, body:sub(1, 300):gsub("%s+", " ")))
  end
  local found = occurrences(body, marker(id))
  if found ~= markers then
    return finish(("WRONG %d of %d expected parts arrived"):format(found, markers))
  end
  pending[id], answered = nil, answered + 1
  if answered == calls then finish("VERIFIED") end
end

function done(summary, latency)
  print(("RESULT %d %d %d"):format(summary.duration, latency:percentile(50), latency:percentile(99)))
end
