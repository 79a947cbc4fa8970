"""Which outcomes of a check are remembered."""

import pytest

from graphmill.tasks.cluster.gpu import check_runner


@pytest.mark.parametrize(
    ("problem", "is_kept"),
    [
        ("1 of 1100 values differ", True),
        ("its process ended with status -11.", True),
        ("its process ended with status -9.", False),
        ("CUDARuntimeError: cudaErrorDevicesUnavailable: CUDA-capable device(s) is/are", False),
        ("AcceleratorError: CUDA error: CUDA-capable device(s) is/are busy or unavailable", False),
        ("CUDADriverError: CUDA_ERROR_DEVICE_UNAVAILABLE", False),
    ],
)
def test_a_failure_is_kept_only_if_the_path_is_at_fault(tmp_path, monkeypatch, problem, is_kept):
    outcomes = iter([{"bfs": problem}, {"bfs": None}])
    monkeypatch.setattr(check_runner, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(check_runner, "_run_until_failure", lambda paths: next(outcomes))
    assert check_runner.failure("bfs") == problem
    assert check_runner.failure("bfs") == (problem if is_kept else None)
