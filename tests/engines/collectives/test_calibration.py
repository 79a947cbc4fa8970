import numpy as np
import pytest

from graphmill.engines.collectives.simulate.calibration import Measurements, read_measurements
from graphmill.engines.errors import Refusal

HEAD = """\
# nThread 1 nGpus 1 minBytes 0 maxBytes 4096 step: 2(factor) warmup iters: 5 iters: 20
#  Rank  0 Group  0 Pid  11 on  one device  0 [0x07] Made-up GPU
#  Rank  1 Group  0 Pid  12 on  two device  0 [0x07] Made-up GPU
"""
COLUMNS = """\
#    size    count   type  redop  root   time  algbw  busbw #wrong   time  algbw  busbw #wrong
#     (B) (elements)                     (us) (GB/s) (GB/s)          (us) (GB/s) (GB/s)
"""
ROWS = """\
        0        0  float    sum    -1   0.21   0.00   0.00      0   0.19   0.00   0.00      0
one:11:11 [0] NCCL INFO Connected all rings, 2 of 2
     1024      256  float    sum    -1  12.50   0.08   0.08      0  11.00   0.09   0.09      0
     4096     1024  float    sum    -1  13000   0.00   0.00    N/A  12999   0.00   0.00    N/A
# Avg bus bandwidth    : 0.04
"""
WITHOUT_ROOT = (COLUMNS + ROWS).replace("root", "").replace("-1", "")


@pytest.mark.parametrize(
    ("text", "ranks"),
    [
        (HEAD + COLUMNS + ROWS, 2),
        ("".join(f"[1,0]<stdout>:{line}\n" for line in (HEAD + COLUMNS + ROWS).splitlines()), 2),
        (ROWS, None),
        (ROWS.replace("-1", ""), None),
        (WITHOUT_ROOT, None),
        (WITHOUT_ROOT.replace("sum", ""), None),
        ("time_us, bytes\r\n13000,4096\r\n12,1024\r\n12.5,1024\r\n90,1024\r\n", None),
    ],
)
def test_formats(text, ranks):
    measured = read_measurements(text, "f")
    assert measured.sizes.tolist() == [1024, 4096]
    assert measured.seconds == pytest.approx([12.5e-6, 13e-3])
    assert measured.ranks == ranks


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "at least two sizes"),
        ("bytes,time_us\n8,1\n", "at least two sizes"),
        ("size,ms\n8,1\n", "line 1: expected the columns"),
        ("bytes,time_us\n8,1\n16,fast\n", "line 3: expected a positive"),
        ("bytes,time_us\n8,1\n16,-2\n", "line 3: expected a positive"),
        ("bytes,time_us\n8,1\n16\n", "line 3: a column is missing"),
        (COLUMNS + " 1024 256 float sum -1 12", "line 3: the row is cut short"),
    ],
)
def test_bad_files_are_refused(text, words):
    with pytest.raises(Refusal, match=words):
        read_measurements(text, "f")


def test_a_latency_and_a_bandwidth_are_recovered_despite_a_hiccup():
    sizes, wanted = 16.0 ** np.arange(1, 8), np.geomspace(1, 1e11, 40)
    seconds = 1e-5 + sizes / 1e10
    seconds[0] *= 5
    assert Measurements(sizes, seconds).predict(wanted) == pytest.approx(1e-5 + wanted / 1e10, 0.01)


def test_published_tables_are_predicted_from_every_fourth_row(shared_data):
    files = sorted((shared_data / "nccl").glob("*.csv"))
    assert len(files) == 8
    for file in files:
        errors = read_measurements(file.read_text(), file.name).held_out_errors(4)
        assert np.median(errors) <= 0.04, file.name
