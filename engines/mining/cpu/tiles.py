"""Counting the edges within a set in vector registers, 64 rows of a bit matrix at a time."""

from functools import cache
from typing import Any

from graphmill.engines.jit import cgutils, instruction, ir, types
from graphmill.engines.mining.cpu.intrinsics import Pointer, advance, step

# A tile is one word from each of 64 rows. A matrix of up to this many words a row is tiled.
TILED_WORDS = 4
_TILED_ROWS = 64 * TILED_WORDS
_LANES = 8


@cache
def has_vector_popcount() -> bool:
    """Tiles count all 64 rows, wanted or not, so they are used only where that is vectorised."""
    from llvmlite import binding

    return bool(binding.get_host_cpu_features().get("avx512vpopcntdq"))


def _on_stack(builder: Any, item: Any, count: int) -> Any:
    with builder.goto_entry_block():
        start = builder.alloca(item, count)
    start.align = 64
    return start


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [argument])


@instruction
def tile_space(_: Any) -> Any:
    """Room for the tiles, which lasts until the calling function returns."""

    def emit(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        return _on_stack(builder, ir.IntType(64), TILED_WORDS * _TILED_ROWS)

    return types.CPointer(types.int64)(), emit


@step
def fill_tiles(matrix: Pointer, size: int, words: int, tiles: Pointer) -> None:
    """Copy the matrix column by column, so that a tile is contiguous."""
    for word in range(words):
        column = advance(tiles, word * _TILED_ROWS)
        for i in range(size):
            column[i] = matrix[i * words + word]
        for i in range(size, 64 * words):
            column[i] = 0


@instruction
def _count_selected(_: Any, tile: Any, _rows: Any, _columns: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        word, index = ir.IntType(64), ir.IntType(32)
        words, flags = ir.VectorType(word, _LANES), ir.VectorType(ir.IntType(1), 64)
        first = builder.insert_element(words(None), args[2], index(0))
        columns = builder.shuffle_vector(first, first, ir.VectorType(index, _LANES)(None))
        start, rows = builder.bitcast(args[0], words.as_pointer()), builder.bitcast(args[1], flags)
        total = words(None)
        # Given one vector of 64 words, LLVM packs the counts into bytes, which is much slower.
        for part in range(64 // _LANES):
            loaded = builder.load(builder.gep(start, [index(part)]), align=64)
            counts = _call(builder, "llvm.ctpop.v8i64", words, builder.and_(loaded, columns))
            lanes = ir.VectorType(index, _LANES)([part * _LANES + i for i in range(_LANES)])
            wanted = builder.shuffle_vector(rows, rows, lanes)
            total = builder.select(wanted, builder.add(total, counts), total)
        return _call(builder, "llvm.vector.reduce.add.v8i64", word, total)

    return types.int64(tile, types.int64, types.int64), emit


@step
def count_in_tile(tiles: Pointer, row_word: int, rows: int, column_word: int, columns: int) -> int:
    """The set bits of a tile that lie in the given rows and columns."""
    tile = advance(tiles, column_word * _TILED_ROWS + 64 * row_word)
    found: int = _count_selected(tile, rows, columns)
    return found
