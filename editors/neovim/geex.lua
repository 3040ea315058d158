-- geexmlx for Neovim 0.12. Save this as ~/.config/nvim/plugin/geex.lua.
vim.lsp.config("geex", {
  cmd = { "geex", "lsp" }, -- or { "geex", "lsp", "-m", "smollm2-360m" }
  -- One server, and so one copy of the model, for every file and project.
  reuse_client = function(client, config)
    return client.name == config.name
  end,
})
vim.lsp.enable("geex")
vim.lsp.inline_completion.enable()

-- Neovim inserts a suggestion where it was asked for, even if you have typed on since.
local function from_the_cursor(item)
  local row, column = item.range:to_extmark()
  local cursor = vim.api.nvim_win_get_cursor(0)
  local typed = vim.api.nvim_get_current_line():sub(column + 1, cursor[2])
  if cursor[1] == row + 1 and cursor[2] >= column and vim.startswith(item.insert_text, typed) then
    item.range = vim.range(0, row, column, row, cursor[2])
    return item
  end
end

vim.keymap.set("i", "<Tab>", function()
  return vim.lsp.inline_completion.get({ on_accept = from_the_cursor }) and "" or "<Tab>"
end, { expr = true, desc = "Accept the suggestion" })

vim.api.nvim_create_user_command("GeexStatus", function()
  for _, client in ipairs(vim.lsp.get_clients({ name = "geex" })) do
    client:request("workspace/executeCommand", { command = "geex.status" }, function(_, status)
      vim.print(status)
    end)
  end
end, { desc = "Show the model, and the last request's prompt and timings" })
