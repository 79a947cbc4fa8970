"""CUDA source: a plan over sorted lists or over local bitmaps, or a kernel file."""

from functools import cache
from pathlib import Path

from graphmill.engines.mining.cuda.bitmap_generator import BitmapGenerator
from graphmill.engines.mining.cuda.list_generator import ListGenerator
from graphmill.engines.mining.plan import SearchPlan


@cache
def fixed_source(*names: str) -> str:
    """Kernel files, after the set operations that they use."""
    return "\n".join((Path(__file__).parent / name).read_text() for name in ("sets.cuh", *names))


@cache
def cuda_source(plan: SearchPlan) -> str:
    """A source whose `search` runs the plan. The plan must have no loop over a table."""
    generator = BitmapGenerator(plan) if plan.local_graph else ListGenerator(plan)
    headers = ("bitmaps.cuh", "neighbourhood.cuh") if plan.local_graph else ()
    generator.line(f"// {generator.title()}")
    generator.line(*fixed_source(*headers).split("\n"))
    generator.kernel()
    return generator.text()
