"""Writes the weights file, a block of rows at a time."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from geexmlx.convert.quantize.rounding import Format, Quantized, from_symmetric, round_to_nearest
from geexmlx.convert.readers.weights import SourceWeights
from geexmlx.errors import ModelError
from geexmlx.store.config import EMBEDDING, HEAD, Config
from geexmlx.store.tensors import Floats, Layout, SafetensorsWriter, to_half

_LARGEST = {"F16": 65504.0, "BF16": 3e38}


def format_of(name: str, layers: Format) -> Format:
    """The embedding and the head keep 8 bits: at 4, the head alone adds nearly half to the loss."""
    if name in (EMBEDDING, HEAD):
        return Format(max(layers.bits, 8), layers.group_size, layers.dtype)
    if name.endswith(".mlp.gate"):  # a router is tiny, and a small error changes its choice
        return Format(16, layers.group_size, layers.dtype)
    return layers


def lay_out(config: Config, layers: Format) -> Layout:
    layout: dict[str, tuple[str, tuple[int, ...]]] = {}
    for name, (rows, columns) in config.matrices():
        format = format_of(name, layers)
        if format.bits == 16:
            layout[f"{name}.weight"] = (format.dtype, config.stored_shape(name, rows, columns))
            continue
        if columns % format.group_size:
            fitting = [size for size in (64, 32) if columns % size == 0]
            remedy = f"--group-size {fitting[0]}" if fitting else "--bits 16"
            raise ModelError(
                f"{name} has {columns} columns, which groups of {format.group_size} do not divide. "
                f"Run `geex convert` with {remedy}."
            )
        layout[f"{name}.weight"] = (
            "U32",
            config.stored_shape(name, rows, columns * format.bits // 32),
        )
        for part in ("scales", "biases"):
            layout[f"{name}.{part}"] = (
                format.dtype,
                config.stored_shape(name, rows, columns // format.group_size),
            )
    return layout | {name: (layers.dtype, (size,)) for name, size in config.vectors()}


class WeightsWriter:
    def __init__(self, file: BinaryIO, source: SourceWeights, layers: Format) -> None:
        self._file = SafetensorsWriter(file, lay_out(source.config, layers))
        self._source = source
        self._layers = layers

    def copy_vectors(self) -> None:
        for name, _ in self._source.config.vectors():
            self._file.append(name, self._halves(name, self._source.vector(name)))

    def copy_matrix(self, name: str) -> None:
        format, packed_bits = format_of(name, self._layers), self._source.packed_bits(name)
        if format.bits == 16:
            for block in self._source.blocks(name):
                self._file.append(f"{name}.weight", self._halves(name, block))
        elif 0 < packed_bits <= format.bits:
            for codes, scales in self._source.packed_blocks(name):
                self.append(name, from_symmetric(codes, scales, packed_bits, format))
        else:
            for block in self._source.blocks(name):
                self.append(name, round_to_nearest(block, format))

    def append(self, name: str, rows: Quantized) -> None:
        self._file.append(f"{name}.weight", rows.packed(format_of(name, self._layers).bits))
        self._file.append(f"{name}.scales", self._halves(name, rows.scales))
        self._file.append(f"{name}.biases", self._halves(name, rows.biases))

    def _halves(self, name: str, values: Floats) -> NDArray[Any]:
        dtype = self._layers.dtype
        if not np.abs(values).max() <= _LARGEST[dtype]:
            raise ModelError(
                f"{name} has non-finite values, or values too large for {dtype}. "
                "The checkpoint is damaged: download it again."
            )
        return to_half(values, dtype)
