"""Sections for the GPU benchmark's runner, which go wrong in every way."""

import os
import signal
import time
from importlib import import_module

from benchmarks.gpu_runner import Skip


def _raise(error):
    raise error


def troubled(options):
    def pid():
        return {"pid": os.getpid()}

    return {
        "first": pid,
        "lacks a library": lambda: import_module("no_such_library"),
        "skips": lambda: _raise(Skip("no second GPU")),
        "second": pid,
        "fails": lambda: _raise(ValueError("an illegal\naddress")),
        "third": pid,
        "lacks a module of ours": lambda: import_module("benchmarks.no_such_module"),
        "crashes": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "fourth": pid,
    }


def hanging(options):
    return {"hangs": lambda: time.sleep(600), "after": dict}


def broken(options):
    raise RuntimeError("no cases")
