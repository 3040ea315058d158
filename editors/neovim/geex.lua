-- geexmlx for Neovim 0.12. Save this as ~/.config/nvim/plugin/geex.lua, or run `geex setup`.
local inline = vim.lsp.inline_completion
if not inline or vim.g.loaded_geex then
  return -- an older Neovim may share this configuration
end
vim.g.loaded_geex = true

local KEYS = { all = "<Tab>", word = "<M-Right>", line = "<M-Down>", next = "<M-]>", previous = "<M-[>" }

local function place()
  return { vim.api.nvim_get_current_buf(), vim.b.changedtick, vim.api.nvim_win_get_cursor(0) }
end

-- Alternatives. Neovim marks every request as automatic, and those get one suggestion.

local wanted_step, listed_at, is_showing

local function ask_for_alternatives_when_wanted(client)
  local request = client.request
  client.request = function(self, method, params, handler, ...)
    if method ~= "textDocument/inlineCompletion" or not handler then
      return request(self, method, params, handler, ...)
    end
    local step, asked_at = wanted_step, place()
    wanted_step = nil
    params.context.triggerKind = step and 1 or params.context.triggerKind
    return request(self, method, params, function(error, result, ...)
      handler(error, result, ...)
      if result then
        if step and is_showing then
          inline.select({ count = step })
        end
        is_showing = #(result.items or result) > 0
        listed_at = step and is_showing and asked_at
      end
    end, ...)
  end
end

local function cycle(step)
  if #vim.lsp.get_clients({ name = "geex", bufnr = 0 }) == 0 then
    return false
  end
  vim.schedule(function()
    if vim.deep_equal(listed_at, place()) then
      inline.select({ count = step })
    else
      wanted_step = step
      vim.api.nvim_exec_autocmds("CursorMovedI", { buffer = 0 }) -- this is what makes Neovim ask
    end
  end)
  return true
end

-- Accepting. Neovim would insert a suggestion where it was asked for, even if you have typed on.

local rest, rest_at -- of a suggestion that was accepted in part

local function insert(text, pattern)
  local part = text:match(pattern) or text
  local lines = vim.split(part, "\n")
  local row, column = unpack(vim.api.nvim_win_get_cursor(0))
  vim.api.nvim_buf_set_text(0, row - 1, column, row - 1, column, lines)
  vim.api.nvim_win_set_cursor(0, { row + #lines - 1, (#lines == 1 and column or 0) + #lines[#lines] })
  rest, rest_at = text:sub(#part + 1), place()
end

local function accept(pattern)
  local function from_the_cursor(item)
    if item.range == nil or vim.lsp.get_client_by_id(item.client_id).name ~= "geex" then
      return item
    end
    local row, column = item.range:to_extmark()
    local cursor = vim.api.nvim_win_get_cursor(0)
    local typed = vim.api.nvim_get_current_line():sub(column + 1, cursor[2])
    if cursor[1] == row + 1 and cursor[2] >= column and vim.startswith(item.insert_text, typed) then
      insert(item.insert_text:sub(#typed + 1), pattern)
    end
  end
  if inline.get({ on_accept = from_the_cursor }) then
    return true
  end
  -- The rest shows again only after a pause, which a second key need not wait for.
  if rest ~= "" and vim.deep_equal(rest_at, place()) then
    vim.schedule(function() insert(rest, pattern) end)
    return true
  end
end

--- With no suggestion, the key does what it did before.
local function map(key, description, action, argument)
  local earlier, otherwise = vim.fn.maparg(key, "i", false, true), key
  if earlier.buffer == 0 then
    otherwise = "<Plug>(geex-before " .. description .. ")"
    earlier.lhs, earlier.lhsraw, earlier.lhsrawalt = otherwise, vim.keycode(otherwise), nil
    vim.fn.mapset(earlier)
  end
  vim.keymap.set("i", key, function()
    return action(argument) and "" or otherwise
  end, { expr = true, desc = description })
end

map(KEYS.all, "Accept the suggestion", accept, "^.*")
map(KEYS.word, "Accept a word", accept, "^[^%w_\128-\255]*[%w_\128-\255]+")
map(KEYS.line, "Accept a line", accept, "^%s*[^\n]*")
map(KEYS.next, "Next suggestion", cycle, 1)
map(KEYS.previous, "Previous suggestion", cycle, -1)

vim.lsp.config("geex", {
  cmd = { "geex", "lsp" }, -- add "-m", "smollm2-360m" to choose a model here
  on_init = ask_for_alternatives_when_wanted,
  -- One server, and so one copy of the model, for every file and project.
  reuse_client = function(client, config)
    return client.name == config.name
  end,
})
vim.lsp.enable("geex")
inline.enable()

-- So that the model reads this place before the first key.
vim.api.nvim_create_autocmd("CursorMoved", {
  callback = function(event)
    for _, client in ipairs(vim.lsp.get_clients({ name = "geex", bufnr = event.buf })) do
      client:notify("geex/cursor", vim.lsp.util.make_position_params(0, client.offset_encoding))
    end
  end,
})

vim.api.nvim_create_user_command("GeexStatus", function()
  for _, client in ipairs(vim.lsp.get_clients({ name = "geex" })) do
    client:request("workspace/executeCommand", { command = "geex.status" }, function(_, status)
      vim.print(status)
    end)
  end
end, { desc = "Show the model, and the last request's prompt and timings" })
