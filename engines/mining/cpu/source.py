"""The Numba generator: a plan as Python source, over marked lists or over local bitmaps."""

from graphmill.engines.mining.cpu.bitmap_generator import BitmapGenerator
from graphmill.engines.mining.cpu.list_generator import ListGenerator
from graphmill.engines.mining.plan import SearchPlan

_IMPORTS = """\
from numpy import int64

from graphmill.engines.jit import lowest_bit, popcount, prefetch
from graphmill.engines.mining.cpu.intrinsics import *
from graphmill.engines.mining.cpu.sets import *
from graphmill.engines.mining.cpu.tiles import count_in_tile, fill_tiles, tile_space

"""


def numba_source(plan: SearchPlan) -> str:
    """A module whose `search` runs the plan from the given roots."""
    generator = BitmapGenerator(plan) if plan.local_graph else ListGenerator(plan)
    generator.line(f"# {generator.title()}")
    generator.line(*_IMPORTS.split("\n"))
    generator.module()
    return generator.text()
