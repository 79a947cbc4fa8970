import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from graphmill.engines.jit import kernel

@kernel
def squares(count):
    if count < 0:
        raise ValueError("negative")
    return np.arange(count) ** 2

@kernel
def total(count):
    return squares(count).sum()

print(squares(3).tolist(), "numba.np.arraymath" in sys.modules)
try:
    squares(-1)
except ValueError as error:
    print(error)
if sys.argv[1:]:
    print(total(4))
"""


def test_a_cached_kernel_loads_without_the_compiler_and_can_be_compiled_into_another(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)

    def run(*arguments):
        return subprocess.check_output(
            [sys.executable, program, *arguments], text=True
        ).splitlines()

    assert run() == ["[0, 1, 4] True", "negative"]
    assert run("total") == ["[0, 1, 4] False", "negative", "14"]
