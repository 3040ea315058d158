local M = {
  rates = { food = 0.07, other = 0.19 },
}

M.help = [[
Usage: basket (add or pay
]]

-- It's sorted in place.
function M.cheapest(items)
  table.sort(items, function(a, b)
    return a.cents < b.cents
  end)
  for _, item in ipairs(items) do
    if item.cents > 0 then
      return item
    elseif not item.is_gift then
      error(("%s has no price"):format(item.name))
    end
  end
end

return M
