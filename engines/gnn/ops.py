"""The few operations that a training step is made of, on a GPU or the CPU."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from graphmill.engines.gnn import kernels
from graphmill.engines.gnn.parts import Indices, Matrix
from graphmill.engines.threads import on_threads

Precision = Literal["fp32", "bf16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
_WORK_PER_THREAD = 1 << 18


@dataclass(frozen=True)
class Sparse:
    """A CSR matrix, in the form that the `Ops` which made it needs."""

    rows: int
    nbytes: int
    data: Any


def random_key(*seeds: int) -> tuple[np.uint32, np.uint32]:
    low, high = np.random.SeedSequence(seeds).generate_state(2)
    return low, high


class Ops:
    """Torch's own operations, on any device. Results are float32 at either precision."""

    def __init__(self, device: torch.device, precision: Precision = "fp32") -> None:
        self.device, self.dtype = device, DTYPES[precision]

    def empty(self, rows: int, width: int) -> Tensor:
        return torch.empty(rows, width, device=self.device)

    def synchronize(self) -> None:
        """Wait for queued work, so that a clock may be read."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def matmul(self, a: Tensor, b: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
        """`a @ b`, stored in `out` or added to it."""
        out = self.empty(len(a), b.shape[1]) if out is None else out
        if self.dtype == torch.float32:
            return out.addmm_(a, b) if add else torch.mm(a, b, out=out)
        product = a.to(self.dtype) @ b.to(self.dtype)
        return out.add_(product) if add else out.copy_(product)

    def to_sparse(self, matrix: Matrix) -> Sparse:
        matrix = matrix.sorted_indices()
        arrays = matrix.indptr, matrix.indices, matrix.data
        offsets, columns, weights = (torch.tensor(a, device=self.device) for a in arrays)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            data = torch.sparse_csr_tensor(
                offsets, columns, weights, matrix.shape, check_invariants=False
            )
        return Sparse(matrix.shape[0], sum(a.nbytes for a in arrays), data)

    def spmm(self, a: Sparse, x: Tensor, out: Tensor | None = None) -> Tensor:
        """`a @ x`, added to `out` if there is one."""
        product: Tensor = a.data @ x
        return product if out is None else out.add_(product)

    def spmm_transposed(self, a: Sparse, x: Tensor, out: Tensor) -> None:
        """Add `a.T @ x` to `out`."""
        out.add_(a.data.t() @ x)

    def dropout_rows(self, values: Tensor, positions: Indices, p: float, *seeds: int) -> None:
        """`dropout` on some rows of a matrix. Only `CpuOps` draws the whole matrix's mask."""
        self.dropout(values, p, *seeds, int(positions.max(initial=0)))

    def dropout(self, values: Tensor, p: float, *seeds: int) -> None:
        """Dropout in place. The mask depends on `seeds` alone, so a resumed run repeats it."""
        low, high = random_key(*seeds)
        generator = torch.Generator(self.device).manual_seed(int(high) << 32 | int(low))
        values *= torch.empty_like(values).bernoulli_(1 - p, generator=generator)
        values /= 1 - p

    def relu_dropout_backward(self, grad: Tensor, values: Tensor, scale: float) -> None:
        """The backward pass of ReLU then dropout, in place, given their output `values`."""
        grad.masked_fill_(values <= 0, 0).mul_(scale)


class CpuOps(Ops):
    """`Ops` with Numba kernels for sparse products and dropout."""

    def __init__(self, threads: int = 1, precision: Precision = "fp32") -> None:
        super().__init__(torch.device("cpu"), precision)
        self.threads = threads

    def empty(self, rows: int, width: int) -> Tensor:
        # NumPy asks for huge pages and torch does not; rows should start on cache lines.
        buffer = np.empty(rows * width + 16, np.float32)
        start = -buffer.ctypes.data % 64 // 4
        return torch.from_numpy(buffer[start : start + rows * width]).view(rows, width)

    def to_sparse(self, matrix: Matrix) -> Sparse:
        data = (
            np.require(matrix.indptr, np.int64, ["C", "W"]),
            np.require(matrix.indices, np.int32, ["C", "W"]),
            np.require(matrix.data, np.float32, ["C", "W"]),
        )
        return Sparse(matrix.shape[0], sum(array.nbytes for array in data), data)

    def spmm(self, a: Sparse, x: Tensor, out: Tensor | None = None) -> Tensor:
        add = out is not None
        out = self.empty(a.rows, x.shape[1]) if out is None else out
        offsets, columns, weights = a.data
        threads = self._threads_for(len(columns) * x.shape[1])
        cuts = np.searchsorted(offsets, np.arange(threads + 1) * len(columns) // threads)
        cuts[-1] = a.rows
        arrays = offsets, columns, weights, x.contiguous().numpy(), out.numpy()
        on_threads(lambda i: kernels.sparse_product(*arrays, cuts[i], cuts[i + 1], add), threads)
        return out

    def spmm_transposed(self, a: Sparse, x: Tensor, out: Tensor) -> None:
        # Each thread reads all entries, and adds those of its own rows of the result.
        offsets, columns, weights = a.data
        threads = self._threads_for(len(columns) * x.shape[1])
        cuts = np.arange(threads + 1) * len(out) // threads
        arrays = offsets, columns, weights, x.contiguous().numpy(), out.numpy()
        on_threads(lambda i: kernels.transposed_product(*arrays, cuts[i], cuts[i + 1]), threads)

    def dropout_rows(self, values: Tensor, positions: Indices, p: float, *seeds: int) -> None:
        kernels.dropout_rows(values.numpy(), positions, p, *random_key(*seeds))

    def dropout(self, values: Tensor, p: float, *seeds: int) -> None:
        flat, key, spans = values.view(-1).numpy(), random_key(*seeds), self._spans(values)
        on_threads(lambda i: kernels.dropout(flat[spans[i]], spans[i].start, p, *key), len(spans))

    def relu_dropout_backward(self, grad: Tensor, values: Tensor, scale: float) -> None:
        flat, outputs = grad.view(-1).numpy(), values.view(-1).numpy()
        factor, spans = np.float32(scale), self._spans(grad)
        on_threads(
            lambda i: kernels.relu_dropout_backward(flat[spans[i]], outputs[spans[i]], factor),
            len(spans),
        )

    def _threads_for(self, work: int) -> int:
        return max(1, min(self.threads, work // _WORK_PER_THREAD))

    def _spans(self, values: Tensor) -> list[slice]:
        size = values.numel()
        threads = self._threads_for(size)
        return [slice(i * size // threads, (i + 1) * size // threads) for i in range(threads)]


@contextmanager
def open_ops(gpu: bool, threads: int, precision: Precision) -> Iterator[Ops]:
    """The operations on this process's GPU, or on that many CPU threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield Ops(torch.device("cuda", 0), precision) if gpu else CpuOps(threads, precision)
    finally:
        torch.set_num_threads(before)
