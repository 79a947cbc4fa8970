"""A file of arrays gives back exactly what was saved, or nothing."""

import numpy as np
import pytest

from graphmill.storage.arrays import map_arrays, save_arrays

ARRAYS = [np.arange(5001, dtype=np.int32), np.empty(0, np.int64), np.linspace(0, 1, 5)]


@pytest.fixture
def file(tmp_path):
    save_arrays(tmp_path / "arrays", ARRAYS)
    return tmp_path / "arrays"


def described(arrays):
    return arrays and [(array.dtype, array.tolist()) for array in arrays]


def test_a_write_to_a_mapped_array_stays_private(file):
    map_arrays(file)[0][:] = 0
    assert described(map_arrays(file)) == described(ARRAYS)


@pytest.mark.filterwarnings("ignore:Data type alias")
def test_no_flipped_bit_of_the_header_gives_other_arrays(file):
    whole = file.read_bytes()
    for bit in range(8 * whole.index(b"\n")):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        file.write_bytes(damaged)
        assert described(map_arrays(file)) in (None, described(ARRAYS))


def test_pages_in_the_wrong_order_are_noticed(file):
    whole = file.read_bytes()
    file.write_bytes(whole[:4096] + whole[8192:12288] + whole[4096:8192] + whole[12288:])
    assert map_arrays(file) is None
