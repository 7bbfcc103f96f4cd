-- Debugs the open project with nvim-dap, and prints what the user sees as JSON. Arguments: the line of the
-- breakpoint in main.py, and the name of the configuration to choose. init.lua has called setup().
-- A third argument chooses the story for tests/programs/editors/tour.py.

local dap = require("dap")

local seen, notices, stops = {}, {}, 0
vim.notify = function(text, level)
  if (level or 0) >= vim.log.levels.WARN then
    table.insert(notices, text)
  end
end
vim.ui.select = function(items, _, choose)
  choose(assert(vim.iter(items):find(function(item)
    return item.name == arg[2] or item.label == "integrate.midpoint"
  end)))
end
dap.listeners.after.event_stopped.test = function()
  stops = stops + 1
end

local pid
dap.listeners.after.event_process.test = function(_, body)
  pid = body.systemProcessId
end

local function wait(what, condition)
  assert(vim.wait(60000, condition, 20), "never saw " .. what .. ": " .. table.concat(notices, "\n"))
end

local function look_after(action)
  local before, old = stops, dap.session() and dap.session().current_frame
  action()
  local frame
  wait("a stop with its variables", function()
    frame = stops > before and dap.session() and dap.session().current_frame
    return frame and frame ~= old and frame.scopes and vim.iter(frame.scopes):all(function(scope)
      return scope.expensive or scope.variables
    end)
  end)
  local session, stack, locals = dap.session(), {}, vim.empty_dict()
  for _, each in ipairs(session.threads[session.stopped_thread_id].frames) do
    if each.presentationHint ~= "subtle" then
      table.insert(stack, each.name)
    end
  end
  for _, variable in ipairs(frame.scopes[1].variables) do
    locals[variable.name] = variable.value
  end
  table.insert(seen, { file = vim.fn.expand("%:p"), line = vim.fn.line("."), stack = stack, locals = locals })
end

-- What the console's line is after its first completion has been accepted.
local function completed(text)
  local line, result = "dap> " .. text, nil
  local window = vim.api.nvim_open_win(vim.api.nvim_create_buf(false, true), true, { split = "below" })
  vim.wo.virtualedit = "onemore"
  vim.api.nvim_set_current_line(line)
  vim.fn.cursor(1, #line + 1)
  vim.fn.complete = function(column, items)
    result = line:sub(1, column - 1) .. items[1].word
  end
  require("dap.repl").omnifunc(1, "")
  wait("a completion", function()
    return result
  end)
  vim.api.nvim_win_close(window, true)
  return result
end

local extras = vim.empty_dict()
local story = { dap.continue, dap.step_into, dap.step_over, dap.step_out }
if arg[3] then
  story = {
    dap.continue,
    function()
      extras.completed = { completed("ce"), completed("1 + integrate.mid") }
      extras.threads = vim.tbl_map(function(thread)
        return thread.name
      end, vim.tbl_values(dap.session().threads))
      dap.step_into({ askForTargets = true })
    end,
    dap.step_over,
    function()
      dap.goto_(vim.fn.line(".") - 1)
    end,
    dap.step_out,
    dap.step_over,
    function()
      dap.goto_(vim.fn.line(".") + 3)
    end,
  }
end

vim.cmd("filetype on")
vim.cmd.edit("main.py")
vim.fn.cursor(tonumber(arg[1]), 1)
dap.toggle_breakpoint()
for _, action in ipairs(story) do
  look_after(action)
end
local python = assert(io.open(("/proc/%d/cmdline"):format(pid))):read("*a"):match("^%Z*")
dap.terminate()
wait("the end", function()
  return not dap.session()
end)
io.stdout:write(vim.json.encode({ stops = seen, notices = notices, python = python, extras = extras }))
