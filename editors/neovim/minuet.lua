-- Settings for minuet-ai.nvim, which asks `geex serve` and works in Neovim 0.10 and later.
require("minuet").setup({
  provider = "openai_fim_compatible",
  n_completions = 1,
  virtualtext = { auto_trigger_ft = { "*" }, keymap = { accept = "<C-y>" } },
  provider_options = {
    openai_fim_compatible = {
      name = "geex",
      end_point = "http://127.0.0.1:8012/v1/completions",
      model = "geex",
      api_key = function() return "none" end,
    },
  },
})
