"""Formulas and plans in words."""

from fractions import Fraction

from graphmill.engines.mining.job import Answer, Job
from graphmill.engines.mining.plan import NO_LABEL, Plan, Where
from graphmill.engines.mining.terms import Pentagons, Pivots, Squares, Stars, Term, Triangles


def term_name(index: int) -> str:
    return f"T{index + 1}"


def describe_answer(answer: Answer) -> str:
    """Such as `1/2 T1 − T2`."""
    parts = []
    for index, weight in enumerate(answer.weights):
        if size := abs(Fraction(weight, answer.divisor)):
            factor = "" if size == 1 else f"{size} "
            parts.append(f"{'−' if weight < 0 else '+'} {factor}{term_name(index)}")
    return " ".join(parts).removeprefix("+ ")


def describe_job(job: Job) -> str:
    lines = [f"{answer.name} = {describe_answer(answer)}" for answer in job.answers]
    for index, (term, cost) in enumerate(zip(job.terms, job.costs, strict=True)):
        first, *rest = describe_term(term)
        lines += [f"{term_name(index)}: {first} (about {cost:.1e} operations)"]
        lines += [f"    {line}" for line in rest]
    return "\n".join([*lines, f"{job.chunks} chunks"])


def describe_term(term: Term) -> list[str]:
    """A heading, and for a plan its loops."""
    each = ", for each vertex" * term.per_vertex
    match term:
        case Stars():
            return [f"{term.leaves}-stars, from the degrees{each}"]
        case Triangles():
            return [f"triangles, from the middle vertex, on edges oriented by degree{each}"]
        case Squares():
            return [
                f"4-cycles, as pairs of wedges from the highest vertex{each and ', twice'}{each}"
            ]
        case Pentagons():
            return ["5-cycles, as pairs of wedges with adjacent ends, from the highest vertex"]
        case Pivots():
            return [f"{term.size}-cliques, by pivoting{each}"]
        case Plan():
            way = "bitmaps of v0's neighbourhood" if term.local else "sorted lists"
            kind = "induced " * term.induced
            return [f"a search for {kind}{term.pattern} over {way}{each}", *_steps(term)]


def _steps(plan: Plan) -> list[str]:
    lines, reached = [], dict(plan.reached)
    for level, where in enumerate(plan.loops):
        indent = "  " * level
        start = (
            f"neighbours of {_set(plan, reached[level])}" if level in reached else "all vertices"
        )
        lines.append(f"{indent}for v{level} in {_set(plan, where, start)}")
        if level < plan.depth - 1 and not plan.local:
            lines += [f"{indent}  keep {_set(plan, w)}" for w in plan.stored if w.ready == level]
            tables = [w for w in plan.tables if w.ready == level]
            lines += [f"{indent}  tabulate |{_set(plan, w)} ∩ N(x)| for all x" for w in tables]
            masks = [w for w in plan.masks if w.ready == level]
            lines += [
                f"{indent}  tabulate {_set(plan, w)} ∩ N(x) as bits, for all x" for w in masks
            ]
        for i, size in enumerate(plan.sizes):
            if size.ready == level:
                source = ", from the table" * (size in plan.tabled | plan.masked)
                lines.append(f"{indent}  s{i} = unbound vertices in {_set(plan, size)}{source}")
    products = []
    for product in plan.products:
        factors = [(f"s{plan.sizes.index(where)}", less) for where, less, _ in product.factors]
        texts = [f"({name} − {less})" if less else name for name, less in factors]
        texts = [str(abs(product.coefficient))] * (
            abs(product.coefficient) != 1 or not texts
        ) + texts
        products.append(f"{'−' if product.coefficient < 0 else '+'} {' × '.join(texts)}")
    last = "write the match" if plan.listing else f"add {' '.join(products).removeprefix('+ ')}"
    return [*lines, "  " * plan.depth + last]


def _set(plan: Plan, where: Where, start: str = "") -> str:
    where = plan.tightest(where)
    text = " ∩ ".join(f"N(v{i})" for i in where.joined) or start
    text += "".join(f" − N(v{i})" for i in where.apart)
    text += "".join(f" above v{i}" for i in where.above)
    text += "".join(f" below v{i}" for i in where.below)
    return text + (f" with v{where.label}'s label" if where.label != NO_LABEL else "")
