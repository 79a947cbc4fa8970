"""Every case of the GPU benchmark in one process, so that PyTorch is imported only once.

It prints each one's figures, or why it was skipped, as JSON.
"""

import gc
import json
import pkgutil

from benchmarks import gpu
from benchmarks.gpu_runner import Skip


def outcomes(section, options):
    try:
        cases = pkgutil.resolve_name(section.cases)(options)
    except Skip as skip:
        return str(skip)
    found = {}
    for name, case in cases.items():
        try:
            found[name] = case()
        except Skip as skip:
            found[name] = str(skip)
    return found


if __name__ == "__main__":
    gc.set_threshold(100_000)
    options = gpu.parse_options()
    found = {section.name: outcomes(section, options) for section in gpu.SECTIONS}
    print(json.dumps(found, default=float))
