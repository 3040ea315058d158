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

vim.keymap.set("i", "<Tab>", function()
  return vim.lsp.inline_completion.get() and "" or "<Tab>"
end, { expr = true, desc = "Accept the suggestion" })

vim.api.nvim_create_user_command("GeexStatus", function()
  for _, client in ipairs(vim.lsp.get_clients({ name = "geex" })) do
    client:request("workspace/executeCommand", { command = "geex.status" }, function(_, status)
      vim.print(status)
    end)
  end
end, { desc = "Show the model, and the last request's prompt and timings" })
