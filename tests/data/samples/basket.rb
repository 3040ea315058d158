module Shop
  class Basket
    KINDS = %w[food other].freeze

    def receipt(items)
      lines = items.map do |item|
        "#{item[:name].ljust(20, ".")} #{item[:cents]}"
      end
      <<~TEXT
        Here's your receipt :)
        #{lines.join}
      TEXT
    rescue KeyError => e
      warn e.message unless @quiet
    end

    def kind_of(name)
      case name
      when /tea|bread/ then KINDS.first
      else KINDS.last
      end
    end
  end
end
