"""Formulas and plans in words."""

from fractions import Fraction

from graphmill.engines.mining.census import digraph_classes
from graphmill.engines.mining.directions import ANY, needs_components, reverse, row_name
from graphmill.engines.mining.job import MiningJob, Query
from graphmill.engines.mining.plan import NO_LABEL, CandidateSet, SearchPlan
from graphmill.engines.mining.terms import (
    CensusClass,
    Pentagons,
    PivotCliques,
    Squares,
    Stars,
    Term,
    Triangles,
)


def term_name(index: int) -> str:
    return f"T{index + 1}"


def describe_query(query: Query) -> str:
    """Such as `1/2 T1 − T2`."""
    parts = []
    for index, weight in enumerate(query.coefficients):
        if size := abs(Fraction(weight, query.divisor)):
            factor = "" if size == 1 else f"{size} "
            parts.append(f"{'−' if weight < 0 else '+'} {factor}{term_name(index)}")
    return " ".join(parts).removeprefix("+ ")


def describe_job(job: MiningJob) -> str:
    lines = [f"{query.name} = {describe_query(query)}" for query in job.queries]
    for index, (term, cost) in enumerate(zip(job.terms, job.costs, strict=True)):
        first, *rest = describe_term(term)
        lines += [f"{term_name(index)}: {first} (about {cost:.1e} operations)"]
        lines += [f"    {line}" for line in rest]
    return "\n".join([*lines, f"{job.chunks} chunks"])


def describe_term(term: Term) -> list[str]:
    """A heading, and for a plan its loops."""
    each = ", for each vertex" if term.per_vertex else ""
    match term:
        case Stars():
            rows = "" if term.direction == ANY else f" in {row_name(term.direction)}(v)"
            return [f"{term.leaves}-stars{rows}, from the degrees{each}"]
        case CensusClass():
            shape = digraph_classes(term.size).patterns[term.index]
            return [f"{shape} with no arrow doubled, from the directed census{each}"]
        case Triangles():
            return [f"triangles, from the middle vertex, on edges oriented by degree{each}"]
        case Squares():
            twice = ", twice" if term.per_vertex else ""
            return [f"4-cycles, as pairs of wedges from the highest vertex{twice}{each}"]
        case Pentagons():
            return ["5-cycles, as pairs of wedges with adjacent ends, from the highest vertex"]
        case PivotCliques():
            return [f"{term.size}-cliques, by pivoting{each}"]
        case SearchPlan():
            way = "bitmaps of v0's neighbourhood" if term.local_graph else "sorted lists"
            kind = "induced " if term.induced else ""
            root = ", from the highest vertex" if term.pattern.rooted else ""
            lines = [f"a search for {kind}{term.pattern} over {way}{root}{each}", *_steps(term)]
            if any(map(needs_components, term.directions)):
                lines.append("* only within the vertex's strongly connected component")
            return lines
    raise TypeError(f"no description is known for {term}")


def _steps(plan: SearchPlan) -> list[str]:
    lines, table_loops = [], dict(plan.table_loops)
    for level, cset in enumerate(plan.loops):
        indent = "  " * level
        start = "all vertices"
        if level in table_loops:
            members, direction = table_loops[level]
            name = "neighbours" if direction == ANY else row_name(direction)
            start = f"{name} of {_set(plan, members)}"
        lines.append(f"{indent}for v{level} in {_set(plan, cset, start)}")
        if level < plan.depth - 1 and not plan.local_graph:
            steps = [f"keep {_set(plan, s)}" for s in plan.cpu_buffers if s.level == level]
            for text, tables in (
                ("tabulate |{} ∩ {}(x)| for all x", plan.tables),
                ("tabulate {} ∩ {}(x) as bits, for all x", plan.masks),
            ):
                steps += [
                    text.format(_set(plan, members), row_name(reverse(direction)))
                    for members, direction in tables
                    if members.level == level
                ]
            lines += [f"{indent}  {step}" for step in steps]
        for i, size in enumerate(plan.counted_sets):
            if size.level == level:
                source = ", from the table" if size in plan.tabled | plan.masked else ""
                lines.append(f"{indent}  s{i} = unbound vertices in {_set(plan, size)}{source}")
    products = []
    for product in plan.products:
        factors = [(f"s{plan.counted_sets.index(f.cset)}", f.offset) for f in product.factors]
        texts = [f"({name} − {offset})" if offset else name for name, offset in factors]
        if abs(product.coefficient) != 1 or not texts:
            texts.insert(0, str(abs(product.coefficient)))
        products.append(f"{'−' if product.coefficient < 0 else '+'} {' × '.join(texts)}")
    last = "write the match" if plan.listing else f"add {' '.join(products).removeprefix('+ ')}"
    return [*lines, "  " * plan.depth + last]


def _set(plan: SearchPlan, cset: CandidateSet, start: str = "") -> str:
    cset = plan.without_implied_bounds(cset)
    text = " ∩ ".join(f"{row_name(way)}(v{i})" for i, way in cset.rows) or start
    text += "".join(f" − N(v{i})" for i in cset.non_adjacent)
    text += "".join(f" above v{i}" for i in cset.above)
    text += "".join(f" below v{i}" for i in cset.below)
    return text + (f" with v{cset.label}'s label" if cset.label != NO_LABEL else "")
