import random
from collections import Counter
from math import comb

import numpy as np
import pytest

from graphmill.engines.errors import Refusal
from graphmill.engines.mining.job import round_robin_roots
from graphmill.engines.mining.temporal import search
from graphmill.engines.mining.temporal.counter import EventCounter, as_ranked
from graphmill.engines.mining.temporal.cycles import cycles_through
from graphmill.engines.mining.temporal.events import EventGraph
from graphmill.engines.mining.temporal.job import plan_motif_job, plan_timed_job, rows_read
from graphmill.engines.mining.temporal.listing import list_timed_matches, plan_timed_listing
from graphmill.engines.mining.temporal.pattern import parse_timed
from graphmill.engines.mining.temporal.source import timed_source
from graphmill.engines.stopping import Stopped, stop_when
from tests.engines.mining.temporal import oracle

VERTICES, NAMES = 6, ["a", "b"]


def columns(events):
    src, dst, time, weight = (np.array(column) for column in zip(*events, strict=True))
    return src, dst, time, weight


def graph_of(events, terms, vertices=VERTICES, labels=None, around=()):
    *arrays, weight = columns(events)
    codes = labels and np.array([NAMES.index(n) if n else -1 for n in labels], np.int32)
    kinds = rows_read(terms)
    return EventGraph(vertices, *arrays, kinds, weight=weight, labels=codes, around=around)


def count(job, graph):
    partial = EventCounter(job, graph, threads=2).run(range(job.chunks))
    held = job.vertex_counts(partial, as_ranked(graph)) if job.per_vertex else {}
    return job.totals(partial), held


def check(text, mode, seed, equal_times=False):
    """One random graph, window, labelling and choice of `around`. Gives the number of matches."""
    draw = random.Random(seed)
    events, window = oracle.random_events(seed, events=60), draw.choice([0, 2, 5, 8, 100])
    labels = draw.choices([*NAMES, None], [5, 3, 1], k=VERTICES)
    around = draw.sample(range(VERTICES), draw.choice([0, 0, 1, 2]))
    if equal_times:
        events, window = oracle.random_events(seed, times=4), draw.choice([0, 1, 9])
    elif seed % 3 == 2:
        size = parse_timed(text, window).shape.size
        text += ":" + ",".join(draw.choices(NAMES, [3, 1], k=size))
    pattern, expected = (
        parse_timed(text, window, NAMES, equal_times=equal_times),
        oracle.matches(events, text, window, labels, equal_times),
    )
    expected = {e: held for e, held in expected.items() if not around or set(held) & set(around)}
    if mode == "list":
        plans, blocks = plan_timed_listing(pattern, around=bool(around)), []
        graph = graph_of(events, plans, labels=labels, around=around)
        roots = round_robin_roots(VERTICES, 0, 1)
        list_timed_matches(plans, graph, roots, blocks.append, block_items=50)
        listed = []
        for vertices, times, weights in (row for b in blocks for row in zip(*b, strict=True)):
            chosen = [events[int(weight)] for weight in weights]
            assert [event[2] for event in chosen] == times.tolist()
            for (tail, head, directed), (*ends, _, _) in zip(pattern.arcs, chosen, strict=True):
                mapped = [vertices[tail], vertices[head]]
                assert mapped == ends or (not directed and mapped == ends[::-1])
            assert ":" not in text or [labels[v] for v in vertices] == text.split(":")[1].split(",")
            listed.append(frozenset(chosen))
        assert Counter(listed) == Counter(map(frozenset, expected)), (text, seed)
    else:
        options = {"per_vertex": mode == "per vertex", "around": bool(around)}
        job = plan_timed_job({text: pattern}, VERTICES, len(events), **options)
        totals, held = count(job, graph_of(events, job.terms, labels=labels, around=around))
        assert totals == {text: len(expected)}, seed
        by_vertex = [sum(v in vertices for vertices in expected.values()) for v in range(VERTICES)]
        assert not job.per_vertex or held[text].tolist() == by_vertex, (text, seed)
    return len(expected)


CYCLE_3, CYCLE_5 = "0->1,1->2,2->0", "0->1,1->2,2->3,3->4,4->0"
# Patterns with one shape share a kernel, so each line compiles little.
CASES = [
    ("count", [CYCLE_5, "0->1,2->1,0-3,3->4,4->2"]),
    ("count", ["0->1,1->2", "0-1,0-2"]),
    ("count", ["0->1,1->0,0->1", "0-1,0-1,0-1", "0-1,1->0,0-1"]),
    ("per vertex", [CYCLE_3, "0->1,1->2,0->2", "0-1,1-2,2-0"]),
    ("list", [CYCLE_3, "0->1,2-1,0->2"]),
    ("list", ["0->1,0->2,1->3,2->3", "0->1,2->3,1->2,3->0"]),
    ("list", ["2-fan-in", "2-fan-out"]),
]


@pytest.mark.parametrize(("mode", "patterns"), CASES)
@pytest.mark.parametrize("table", [1, 1000])
def test_matches_agree_with_brute_force(mode, patterns, table, monkeypatch):
    monkeypatch.setattr(search, "TABLE_ENTRIES", table)
    for text in patterns:
        assert sum(check(text, mode, seed) for seed in range(12))


@pytest.mark.parametrize(
    ("mode", "patterns"),
    [
        ("count", [CYCLE_5, "0->1,1->0", "0->1,1->2"]),
        ("per vertex", [CYCLE_3, "1->2,2->0,0->1", "0->1,1->2,0->2", f"{CYCLE_3}:a,a,b"]),
        ("list", [CYCLE_3, "0->1,1->2,2->3,3->0", "2-fan-in"]),
    ],
)
def test_with_equal_times_each_set_of_events_counts_once(mode, patterns):
    for text in patterns:
        assert sum(check(text, mode, seed, equal_times=True) for seed in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("triangle", "without an arrow"),
        ("0->1,1->0,0->1", "repeats an arc"),
        ("scatter-gather", "symmetric"),
        (f"{CYCLE_3}:a,a,a", "symmetric"),
    ],
)
def test_equal_times_are_refused_where_they_would_count_a_match_twice(text, cause):
    with pytest.raises(Refusal, match=cause):
        parse_timed(text, 5, NAMES, equal_times=True)


@pytest.mark.parametrize("text", ["1-fan-in", "2-fan-out", "3-fan-in", "4-fan-out"])
def test_fans_by_formula_agree_with_brute_force(text):
    # Every third seed has labels, and far ends with several labels are searched for.
    assert sum(check(text, "per vertex", seed) for seed in range(30) if seed % 3 != 2)


def test_a_fan_with_one_far_label_is_counted_by_formula():
    events, labels = oracle.random_events(1, events=60), ["a", "b", "a", None, "b", "b"]
    patterns = {text: parse_timed(text, 4, NAMES) for text in ("2-fan-in:b,b,b", "2-fan-out:b,a,a")}
    job = plan_timed_job(patterns, VERTICES, len(events))
    expected = {text: len(oracle.matches(events, text, 4, labels)) for text in patterns}
    assert count(job, graph_of(events, job.terms, labels=labels))[0] == expected
    assert all(expected.values())


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(40))
def test_random_patterns_agree_with_brute_force(seed):
    draw = random.Random(seed)
    size = draw.randint(2, 5)
    pairs = [(vertex, draw.randrange(vertex)) for vertex in range(1, size)]
    pairs += [draw.sample(range(size), 2) for _ in range(draw.randint(0, 2))]
    arcs = [draw.choice(["->", "->", "-"]).join(map(str, draw.sample(pair, 2))) for pair in pairs]
    text = ",".join(draw.sample(arcs, len(arcs))) if seed % 8 else f"{size - 1}-fan-in"
    for graph in range(15):
        check(text, ["count", "per vertex", "list"][seed % 3], graph)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("mode", "text"),
    [
        ("count", "0->1,0->2,0->3,1->4,2->4,3->4"),
        ("per vertex", "0->1,1->2,2->3,3->0"),
        ("per vertex", "3-fan-out"),
        ("list", CYCLE_5),
    ],
)
def test_larger_shapes_agree_with_brute_force(mode, text):
    assert sum(check(text, mode, seed) for seed in range(40))


def test_fans_are_exact_past_64_bits_and_refused_for_each_vertex():
    events = [(sender, 0, time, 1.0) for time in range(3) for sender in range(1, 301)]
    patterns = {"fan": parse_timed("30-fan-in", 2)}
    job = plan_timed_job(patterns, 301, len(events))
    assert count(job, graph_of(events, job.terms, 301))[0] == {"fan": comb(300, 30) * 3**30}
    job = plan_timed_job(patterns, 301, len(events), per_vertex=True)
    with pytest.raises(Refusal, match="too many matches"):
        count(job, graph_of(events, job.terms, 301))


@pytest.mark.parametrize("seed", range(16))
def test_the_36_motifs_agree_with_brute_force(seed):
    draw = random.Random(seed)
    events = oracle.random_events(seed, events=60, times=draw.choice([5, 20, 200]))
    window, around = draw.choice([1, 3, 10, 30, 10**30]), draw.sample(range(VERTICES), seed % 3)
    job = plan_motif_job(window, VERTICES, len(events))
    totals = count(job, graph_of(events, job.terms, around=around))[0]
    assert len(totals) == 36
    assert +Counter(totals) == oracle.motifs(events, window, around or None)


def test_motifs_are_exact_past_64_bits():
    size = 5_000_000
    job, time = plan_motif_job(size, 2, size), np.arange(size)
    graph = EventGraph(
        2, np.zeros(size, np.int32), np.ones(size, np.int32), time, job.terms[0].rows
    )
    assert +Counter(count(job, graph)[0]) == {"0->1,0->1,0->1": comb(size, 3)}
    assert comb(size, 3) > 2**64


def test_a_search_that_was_stopped_counts_right_afterwards():
    size = 300_000
    time = np.arange(3 * size)
    job = plan_timed_job({"c": parse_timed(CYCLE_3, 3 * size)}, 6, len(time), per_vertex=True)
    # One triangle would take minutes, and the other has a single match.
    src, dst = np.r_[time // size, 3, 4, 5], np.r_[(time // size + 1) % 3, 4, 5, 3]
    graph = EventGraph(6, src, dst, np.arange(len(src)), rows_read(job.terms))
    counter = EventCounter(job, graph)
    with stop_when(lambda: True), pytest.raises(Stopped):
        counter.run([0])
    assert sum(counter.run(range(3, 6)).sums[chunk][0] for chunk in range(3, 6)) == 3


def test_cycles_through_a_vertex_come_shortest_first():
    events = oracle.random_events(3, events=60)
    *arrays, weight = columns(events)
    expected = [
        (vertices, tuple(e[2] for e in chosen), tuple(e[3] for e in chosen))
        for text in ("0->1,1->0", CYCLE_3)
        for chosen, vertices in oracle.matches(events, text, 6).items()
        if 2 in vertices
    ]
    found = cycles_through(2, *arrays, 6, weight=weight, longest=3, limit=10**6)
    assert sorted(found) == sorted(expected)
    assert {len(cycle.times) for cycle in found} == {2, 3}
    assert [len(c.times) for c in cycles_through(2, *arrays, 6, longest=3, limit=2)] == [2, 2]


def test_all_cycles_of_one_length_share_a_kernel():
    texts = ["directed-4-cycle", "scatter-gather", "bi-fan", "4-cycle"]
    plans = [plan for text in texts for plan in plan_timed_listing(parse_timed(text, 9))]
    assert len({timed_source(plan) for plan in plans}) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [("diamond", "no order of their own"), (",".join(["0->1"] * 13), "the limit is 12")],
)
def test_patterns_without_a_meaning_in_time_are_refused(text, words):
    with pytest.raises(Refusal, match=words):
        parse_timed(text, 5)
