"""Seeded damage, for the tests that fuzz."""

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    64,
    2**20,
    2**31,
    10**30,
    0.5,
    1e308,
    "",
    "x",
    [],
    [[]],
    [2**40],
    {},
    {"a": {}},
]


def mutated_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(data))
        size = chance.choice([1, 1, 1, 4])
        data[at : at + size] = chance.choice(
            [chance.randbytes(size), b"\xff" * size, b"9" * size, b"\0" * size]
        )
    return bytes(data[: chance.choice([None] * 9 + [chance.randrange(len(data))])])


def mutated_message(content, chance):
    """With one value, at any depth, replaced or left out."""
    is_container = isinstance(content, dict | list) and content
    if not is_container or chance.random() < 0.05:
        return chance.choice([*ODD_VALUES, "\ud800\0", float("nan"), float("inf")])
    changed = content.copy()
    key = chance.choice(list(content) if isinstance(content, dict) else range(len(content)))
    if chance.random() < 0.1:
        del changed[key]
    else:
        changed[key] = mutated_message(content[key], chance)
    return changed
