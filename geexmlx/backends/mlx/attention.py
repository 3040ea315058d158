"""Attention for the rows of a step. They share every other operation, as one run of tokens."""

from collections.abc import Sequence
from typing import Protocol

import mlx.core as mx

from geexmlx.backends.mlx.cache import MlxCache


class Span:
    """A row's place among the step's tokens, and in its cache, which must have room for it."""

    def __init__(self, cache: MlxCache, first: int, count: int) -> None:
        self.offset, self.count, self.prompt = cache.length, count, cache.prompt
        self._tokens = slice(first, first + count)
        self._slab = cache.slab
        self._writes = cache.slots(self.offset, self.offset + count)
        self._reads = cache.slots(0, self.offset + count)

    def part_of(self, heads: mx.array) -> mx.array:
        return heads if heads.shape[2] == self.count else heads[:, :, self._tokens]

    def write(self, index: int, new: mx.array) -> None:
        array, done = self._slab.arrays[index], 0
        for run in self._writes:
            size = run.stop - run.start
            array[:, :, run] = new if size == self.count else new[:, :, done : done + size]
            done += size

    def read(self, index: int) -> mx.array:
        """Keeping the result would make the next write copy the array."""
        return joined([self._slab.arrays[index][:, :, run] for run in self._reads], axis=2)


class Positions(Protocol):
    """How an architecture tells a row's tokens where they are."""

    span: Span
    mask: mx.array | str | None

    def rotate(self, heads: mx.array) -> mx.array: ...


def attend(
    layer: int, rows: Sequence[Positions], head_dim: int, projected: Sequence[mx.array]
) -> mx.array:
    """`projected` is the queries, keys and values, each [1, tokens, channels] like the result."""
    length = projected[0].shape[1]
    queries, keys, values = (
        x.reshape(1, length, -1, head_dim).transpose(0, 2, 1, 3) for x in projected
    )
    for row in rows:  # all writes first: forks share arrays, and a read is a view
        row.span.write(2 * layer, row.rotate(row.span.part_of(keys)))
        row.span.write(2 * layer + 1, row.span.part_of(values))
    attended = [
        mx.fast.scaled_dot_product_attention(
            row.rotate(row.span.part_of(queries)),
            row.span.read(2 * layer),
            row.span.read(2 * layer + 1),
            scale=head_dim**-0.5,
            mask=row.mask,
        )
        for row in rows
    ]
    return joined(attended, axis=2).transpose(0, 2, 1, 3).reshape(1, length, -1)


def joined(arrays: list[mx.array], axis: int) -> mx.array:
    return arrays[0] if len(arrays) == 1 else mx.concatenate(arrays, axis=axis)
