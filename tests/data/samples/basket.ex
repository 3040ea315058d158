defmodule Shop.Basket do
  @moduledoc """
  What a customer hasn't paid for.
  """

  def cents(items, opts \\ []) do
    items
    |> Enum.reject(& &1.gift?)
    |> Enum.reduce(0, fn item, sum ->
      case Keyword.get(opts, :tax) do
        nil -> sum + item.cents
        rate -> sum + round(item.cents * (1 + rate))
      end
    end)
  end
end
