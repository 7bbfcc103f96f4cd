-- Registers dap-proxy with nvim-dap.

local M = {}

local TYPE = "python-cpp"
local ROOT = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h")

local function first_executable(paths)
  for _, path in ipairs(paths) do
    if vim.fn.executable(path) == 1 then
      return path
    end
  end
end

local function with_defaults(given)
  -- The server wrote this one, for a child process.
  if given.__parent then
    return given
  end
  local workspace = vim.fn.getcwd()
  local defaults = { workspaceFolder = workspace }
  if given.request == "launch" then
    defaults.cwd = workspace
    -- An active venv is the user's choice. Without one, the server looks in the workspace.
    -- With pathMappings the program runs elsewhere, where this machine's interpreters are not.
    if vim.env.VIRTUAL_ENV and not (given.pythonPath or given.executable or given.pathMappings) then
      defaults.python = first_executable({ vim.env.VIRTUAL_ENV .. "/bin/python" })
    end
  end
  return vim.tbl_extend("keep", given, defaults)
end

local function configurations(extra)
  local terminal = "integratedTerminal"
  local function module()
    local name = vim.fn.input("Module: ")
    return name ~= "" and name or require("dap").ABORT
  end
  local entries = {
    { name = "Current File", request = "launch", program = "${file}", console = terminal },
    { name = "Module", request = "launch", module = module, console = terminal },
    { name = "pytest", request = "launch", module = "pytest", args = { "${file}" }, console = terminal },
    { name = "Attach", request = "attach", processId = "${command:pickProcess}" },
    { name = "Join", request = "attach", connect = { port = 5678 } },
  }
  return vim.tbl_map(function(entry)
    return vim.tbl_extend("force", entry, { type = TYPE, name = "Python+C++: " .. entry.name }, extra)
  end, entries)
end

---@class dap_proxy.Options
---@field command? string[] starts the server; the default is this plugin's .venv/bin/dap-proxy, else the one on the PATH
---@field configuration? table launch keys for each of the ready-made configurations

---@param options? dap_proxy.Options
function M.setup(options)
  options = options or {}
  local dap = require("dap")

  dap.adapters[TYPE] = function(start)
    local command = options.command or { first_executable({ ROOT .. "/.venv/bin/dap-proxy", "dap-proxy" }) }
    if not command[1] then
      local remedy = ("cd %s && python3 -m venv .venv && .venv/bin/pip install ."):format(vim.fn.shellescape(ROOT))
      return vim.notify("dap-proxy is not installed. Run: " .. remedy, vim.log.levels.ERROR)
    end
    start({
      type = "executable",
      id = TYPE,
      command = command[1],
      args = vim.list_slice(command, 2),
      -- A launch is answered once the debugger has attached, which on a busy machine outlasts nvim-dap's 4 s.
      options = { initialize_timeout_sec = 30 },
      enrich_config = function(config, run)
        run(with_defaults(config))
      end,
    })
  end

  local others = vim.tbl_filter(function(entry)
    return not (entry.type == TYPE and vim.startswith(entry.name, "Python+C++: "))
  end, dap.configurations.python or {})
  dap.configurations.python = vim.list_extend(others, configurations(options.configuration or {}))
end

return M
