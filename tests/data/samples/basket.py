"""A basket of goods.

Prices are in cents (it's exact that way).
"""

from dataclasses import dataclass, field

RATES = {
    "food": 0.07,
    "other": 0.19,
}


@dataclass
class Basket:
    items: list = field(default_factory=list)

    def tax(self, kind):
        try:
            rate = RATES[kind]
        except KeyError as error:
            raise ValueError(f"{kind!r} has no rate") from error
        return sum(
            round(item.cents * rate)  # each line is rounded alone
            for item in self.items
            if item.kind == kind
        )
