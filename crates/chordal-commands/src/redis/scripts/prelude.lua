-- Makes the globals that scripts see. They are shared by all scripts, so none can change them.
-- A function of Lua's own runs out of the meter's sight, so one that may take long is guarded here.
local native = ...

local read_only = {}

local function refuse_write()
  error("Attempt to modify a readonly table", 2)
end

local function protect(library)
  local proxy = setmetatable({}, { __index = library, __newindex = refuse_write, __metatable = false })
  read_only[proxy] = true
  return proxy
end

local function caught(is_ok, ...)
  if is_ok then
    return true, ...
  end
  return false, native.catch((...))
end

-- A handler that Lua itself called for the meter's error would run unmetered.
local function handled(handler, is_ok, ...)
  if is_ok then
    return true, ...
  end
  return false, (handler((...)))
end

local function less(a, b)
  return a < b
end

local sort, insert, rep = table.sort, table.insert, string.rep

local strings = { find = native.find, match = native.match, gsub = native.gsub }
for _, name in ipairs({ "byte", "char", "format", "len", "lower", "reverse", "sub", "upper" }) do
  strings[name] = string[name]
end

function strings.gmatch(text, pattern)
  local start = 0
  local function advance(next_start, ...)
    start = next_start
    return ...
  end
  return function()
    return advance(native.match_from(text, pattern, start))
  end
end

function strings.rep(text, count)
  local bytes = string.len(text) * (tonumber(count) or 0)
  native.afford(math.abs(bytes))
  return rep(text, bytes == 0 and tonumber(count) and 0 or count)
end

local tables = { concat = table.concat, getn = table.getn }

-- A table with a few far keys may have a length of millions, and Lua would shift every slot.
local function afford_slots(count)
  if count > 1000 then
    native.afford(4 * count)
  end
end

function tables.maxn(list)
  native.afford(0)
  return table.maxn(list)
end

function tables.remove(list, position)
  afford_slots(position and #list or 0)
  return table.remove(list, position)
end

function tables.sort(list, order)
  sort(list, order and function(a, b)
    return (order(a, b))
  end or less)
end

function tables.insert(list, ...)
  if read_only[list] then
    refuse_write()
  elseif select("#", ...) == 2 then
    local position = tonumber((...)) or 0
    afford_slots(#list + (position == position and math.abs(position) or math.huge))
  end
  insert(list, ...)
end

function tables.foreach(list, visit)
  for key, value in pairs(list) do
    local result = visit(key, value)
    if result ~= nil then
      return result
    end
  end
end

local redis = {
  sha1hex = native.sha1hex,
  setresp = native.setresp,
  LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
  REPL_NONE = 0, REPL_AOF = 1, REPL_SLAVE = 2, REPL_REPLICA = 2, REPL_ALL = 3,
  REDIS_VERSION = "7.0.0", REDIS_VERSION_NUM = 0x070000,
}

function redis.pcall(...)
  return (native.call(...))
end

function redis.call(...)
  local reply, is_error = native.call(...)
  if is_error then
    error(reply)
  end
  return reply
end

function redis.status_reply(text)
  return type(text) == "string" and { ok = text } or { err = "ERR wrong number or type of arguments" }
end

function redis.error_reply(text)
  return { err = native.with_code(type(text) == "string" and text or "ERR wrong number or type of arguments") }
end

-- Effects are always what is replicated, and scripts do not write to the node's log.
function redis.replicate_commands()
  return true
end
function redis.set_repl() end
function redis.log() end

local maths = setmetatable({ random = native.random, randomseed = native.randomseed }, { __index = math })

local globals = {
  _VERSION = _VERSION, assert = assert, error = error, getmetatable = getmetatable, ipairs = ipairs,
  next = next, pairs = pairs, rawequal = rawequal, rawget = rawget, select = select,
  setmetatable = setmetatable, tonumber = tonumber, tostring = tostring, type = type,
  collectgarbage = function()
    return collectgarbage("count")
  end,
  string = protect(strings), table = protect(tables), math = protect(maths), redis = protect(redis),
  cjson = protect(native.cjson), cmsgpack = protect(native.cmsgpack), bit = protect(native.bit),
}

-- Lua's own counts the results in an int, which may overflow.
function globals.unpack(list, first, last)
  if math.abs(first or 1) + math.abs(last or #list) < 2 ^ 30 then
    return unpack(list, first, last)
  end
  error("too many results to unpack", 2)
end

function globals.pcall(...)
  return caught(pcall(...))
end

function globals.xpcall(body, handler)
  return handled(handler, caught(pcall(body)))
end

function globals.rawset(list, key, value)
  if read_only[list] then
    refuse_write()
  end
  return rawset(list, key, value)
end

setmetatable(globals, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
})
globals._G = protect(globals)

local of_strings = getmetatable("")
of_strings.__index, of_strings.__metatable = strings, false

return globals, function(script, keys, arguments)
  globals.KEYS, globals.ARGV = keys, arguments
  local is_ok, result = xpcall(script, native.locate)
  globals.KEYS, globals.ARGV = false, false
  return is_ok, result
end
