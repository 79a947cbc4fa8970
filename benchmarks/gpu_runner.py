"""Running each section of gpu.py in a process of its own, within a time limit.

An error on a GPU can spoil the process's CUDA context for good. So after a case fails, crashes or
hangs, a new process goes on with the section's other cases.
"""

import faulthandler
import gc
import multiprocessing
import pkgutil
import time
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

Figures = dict[str, Any]
# By name. The work, and any that the cases share, waits until one is called.
Cases = dict[str, Callable[[], Figures]]
Verdict = Literal["passed", "skipped", "failed", "crashed", "timed out", "not run"]

# Of its section's remaining time. One case that hangs then leaves some for the others.
_CASE_SHARE = 0.7
# Stands for all of a section's cases, if it ends before it has named them.
_ALL = "all"


class Section(NamedTuple):
    name: str
    # A function from the options to `Cases`, as "module:function".
    cases: str
    # Its share of the time, relative to the others'.
    weight: float


class Outcome(NamedTuple):
    section: str
    case: str
    outcome: Verdict
    seconds: float
    figures: Figures
    # The cause on one line, and then any traceback.
    error: str | None


class Skip(Exception):
    """The case cannot run on this machine, for the reason given."""


def run_sections(
    sections: Sequence[Section], options: Namespace, deadline: float
) -> Iterator[Outcome]:
    """`deadline` is a `time.monotonic()`. Time that a section leaves goes to the later ones."""
    for at, section in enumerate(sections):
        # Its weight counts twice, as most of the later ones will end early.
        own, later = 2 * section.weight, sum(each.weight for each in sections[at + 1 :])
        now, share = time.monotonic(), own / (own + later)
        yield from run_section(section, options, now + share * (deadline - now))


def run_section(section: Section, options: Namespace, deadline: float) -> Iterator[Outcome]:
    waiting = [_ALL]
    while waiting and time.monotonic() < deadline:
        yield from _run_until_trouble(section, options, deadline, waiting)
    for name in waiting:
        yield Outcome(section.name, name, "not run", 0, {}, _out_of_time(section))


def _run_until_trouble(
    section: Section, options: Namespace, deadline: float, waiting: list[str]
) -> Iterator[Outcome]:
    """Takes each case off `waiting` as it ends. The section's own names replace `_ALL` there."""
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe(duplex=False)
    process = spawn.Process(target=_serve, args=(theirs, section, options, waiting), daemon=True)
    process.start()
    theirs.close()
    try:
        while waiting:
            start = time.monotonic()
            limit = max(deadline - start, 0) * (_CASE_SHARE if waiting[1:] else 1)
            try:
                answer = ours.recv() if ours.poll(limit) else None
            except EOFError:
                process.join(1)
                answer = "crashed", {}, f"its process ended with status {process.exitcode}"
            if isinstance(answer, list):
                waiting[:] = answer
                continue
            verdict, figures, error = answer or ("timed out", {}, _out_of_time(section))
            seconds = round(time.monotonic() - start, 2)
            yield Outcome(section.name, waiting.pop(0), verdict, seconds, figures, error)
            if verdict not in ("passed", "skipped"):
                return
    finally:
        process.kill()
        process.join(1)
        ours.close()


def _serve(pipe: Connection, section: Section, options: Namespace, waiting: list[str]) -> None:
    """Sends the cases' names if they are not known yet, and then each one's result."""
    faulthandler.enable()
    # Importing PyTorch or Numba would otherwise spend much of its time collecting garbage.
    gc.set_threshold(100_000)
    try:
        cases: Cases = pkgutil.resolve_name(section.cases)(options)
    except Exception as error:
        pipe.send(_verdict_of(error))
        return
    if waiting == [_ALL]:
        pipe.send(waiting := list(cases))
    for name in waiting:
        try:
            pipe.send(("passed", cases[name](), None))
        except Exception as error:
            pipe.send(answer := _verdict_of(error))
            if answer[0] == "failed":
                return


def _verdict_of(error: Exception) -> tuple[Verdict, Figures, str]:
    if isinstance(error, Skip):
        return "skipped", {}, str(error)
    # A missing module of our own, or a missing part of a library, is a fault.
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return "skipped", {}, f"{error.name} is not installed"
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return "failed", {}, "\n".join([cause, "".join(traceback.format_exception(error))[-4000:]])


def _out_of_time(section: Section) -> str:
    return f"its time ran out; try --sections {section.name}, or more --minutes"
