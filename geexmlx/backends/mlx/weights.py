"""A model folder's tensors as MLX arrays, all of one float type."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import mlx.core as mx
import numpy as np

from geexmlx.store.config import DOWN, MLP
from geexmlx.store.folder import Matrix, ModelFolder
from geexmlx.store.tensors import Tensor


@dataclass(frozen=True)
class Linear:
    weight: mx.array
    scales: mx.array | None
    biases: mx.array | None
    bias: mx.array | None
    group_size: int
    bits: int

    def __call__(self, x: mx.array) -> mx.array:
        if self.scales is None:
            y = x @ self.weight.T
        else:
            y = mx.quantized_matmul(
                x, self.weight, self.scales, self.biases, group_size=self.group_size, bits=self.bits
            )
        return y if self.bias is None else y + self.bias

    def gathered(self, x: mx.array, experts: mx.array, is_sorted: bool) -> mx.array:
        """For a stack: each [1, in] of `x` through the expert at the same place in `experts`."""
        if self.scales is None:
            stack = self.weight.swapaxes(-1, -2)
            if mx.default_device() == mx.cpu:  # which gathers only float32
                return x @ stack[experts]
            return mx.gather_mm(x, stack, rhs_indices=experts, sorted_indices=is_sorted)
        return mx.gather_qmm(
            x, self.weight, self.scales, self.biases, rhs_indices=experts,
            group_size=self.group_size, bits=self.bits, sorted_indices=is_sorted,
        )  # fmt: skip

    def rows(self, ids: mx.array) -> mx.array:
        """The matrix as an embedding."""
        if self.scales is None or self.biases is None:
            return self.weight[ids]
        parts = self.weight[ids], self.scales[ids], self.biases[ids]
        return mx.dequantize(*parts, group_size=self.group_size, bits=self.bits)


@dataclass(frozen=True)
class Norm:
    weight: mx.array | None
    """With None, this family has no norm here."""
    bias: mx.array | None
    eps: float

    def __call__(self, x: mx.array) -> mx.array:
        if self.bias is not None:
            return mx.fast.layer_norm(x, self.weight, self.bias, self.eps)
        return x if self.weight is None else mx.fast.rms_norm(x, self.weight, self.eps)


class Weights:
    """`mx.load` is lazy, so only the tensors that are asked for are ever read."""

    def __init__(self, folder: ModelFolder, *, pad_mlp: bool = False) -> None:
        """Metal's fast matvec needs inputs in multiples of 512, which GLM's 13,696 just misses.
        `pad_mlp` widens such an MLP with zeros, which changes no result."""
        self.folder = folder
        self.dtype = mx.bfloat16 if folder.dtype == "BF16" else mx.float16
        self._taken: dict[str, mx.array] = {}
        self._files: dict[Path, dict[str, mx.array]] = {}
        self._ffn = folder.config.intermediate_size
        padding = -self._ffn % 512
        is_worth_it = padding <= self._ffn // 50 and padding % 128 == 0
        is_plain = set(MLP) <= folder.config.projections.keys()
        self._padding = padding if pad_mlp and is_plain and is_worth_it else 0

    def vector(self, name: str) -> mx.array:
        return self._take(name, self.folder.vectors[name])

    def norm(self, name: str) -> Norm:
        names = f"{name}.weight", f"{name}.bias"
        weight, bias = (self.vector(n) if n in self.folder.vectors else None for n in names)
        return Norm(weight, bias, self.folder.config.rms_norm_eps)

    def linear(self, name: str) -> Linear:
        m, bias = self.folder.matrices[name], f"{name}.bias"
        return Linear(
            self._take(f"{name}.weight", m.weight),
            self._take(f"{name}.scales", m.scales) if m.scales else None,
            self._take(f"{name}.biases", m.biases) if m.biases else None,
            self.vector(bias) if bias in self.folder.vectors else None,
            m.group_size,
            m.bits,
        )

    def _take(self, name: str, tensor: Tensor) -> mx.array:
        if name not in self._taken:
            if tensor.path not in self._files:
                self._files[tensor.path] = cast(dict[str, mx.array], mx.load(str(tensor.path)))
            array = self._padded(name, self._files[tensor.path].pop(name))
            # One norm of another type would silently promote every activation to float32.
            self._taken[name] = array if tensor.dtype == "U32" else array.astype(self.dtype)
            mx.eval(self._taken[name])  # one at a time, so that no original outlives its copy
        return self._taken[name]

    def _padded(self, name: str, array: mx.array) -> mx.array:
        axis = 1 if DOWN in name else 0
        if not self._padding or not any(part in name for part in MLP) or axis >= array.ndim:
            return array
        widths = [(0, 0)] * array.ndim
        widths[axis] = (0, array.shape[axis] * self._padding // self._ffn)
        return mx.pad(array, widths)


def read_embedding_rows(matrix: Matrix, tokens: list[int], dtype: mx.Dtype) -> mx.array:
    """[1, len(tokens), hidden], straight from the file, for a GPU too small to hold the table."""

    def gather(tensor: Tensor) -> mx.array:
        if tensor.dtype == "U32":
            return mx.array(np.concatenate([tensor.read(token, token + 1) for token in tokens]))
        return mx.array(np.concatenate([tensor.floats(t, t + 1) for t in tokens])).astype(dtype)

    scales, biases = (gather(part) if part else None for part in (matrix.scales, matrix.biases))
    table = Linear(gather(matrix.weight), scales, biases, None, matrix.group_size, matrix.bits)
    return table.rows(mx.arange(len(tokens))[None])
