"""Brute force over events, from the definitions and with nothing of the engine."""

import random
import re
from collections import Counter
from itertools import combinations, permutations


def random_events(seed, vertices=6, events=45, times=12):
    """(src, dst, time, weight) in time order, with a hub, repeats and many ties."""
    draw = random.Random(seed)
    pool = [*range(vertices), *[draw.randrange(vertices)] * 2]
    pairs = ((draw.choice(pool), draw.choice(pool)) for _ in range(events))
    rows = [(a, b, draw.randrange(times) - 3) for a, b in pairs if a != b]
    return [(*row, float(n)) for n, row in enumerate(sorted(rows, key=lambda row: row[2]))]


def matches(events, text, window, labels=None, equal_times=False):
    """Each match's vertices, under its events. `text` lists arcs, or names a fan."""
    shape, _, wanted = text.partition(":")

    def has_labels(vertices):
        return not wanted or [labels[v] for v in vertices] == wanted.split(",")

    if fan := re.fullmatch(r"(\d+)-fan-(in|out)", shape):
        return dict(_fans(events, int(fan[1]), int(fan[2] == "in"), window, has_labels))
    arcs = [(int(a), int(b), sign == "->") for a, sign, b in re.findall(r"(\d)(->?)(\d)", shape)]
    found = {}
    for chosen, image in _extend(events, arcs, window, 0 if equal_times else 1, (), {}):
        if has_labels(vertices := tuple(image[v] for v in range(len(image)))):
            found[frozenset(chosen)] = chosen, vertices
    return dict(found.values())


def _extend(events, arcs, window, gap, chosen, image):
    if len(chosen) == len(arcs):
        yield chosen, image
        return
    tail, head, directed = arcs[len(chosen)]
    for event in events:
        if chosen and not chosen[-1][2] + gap <= event[2] <= chosen[0][2] + window:
            continue
        for a, b in [event[:2]] if directed else [event[:2], event[1::-1]]:
            grown = {tail: a, head: b} | image
            if (grown[tail], grown[head]) == (a, b) and len(set(grown.values())) == len(grown):
                yield from _extend(events, arcs, window, gap, (*chosen, event), grown)


def _fans(events, size, centre_end, window, has_labels):
    for centre in {event[centre_end] for event in events}:
        for chosen in combinations([e for e in events if e[centre_end] == centre], size):
            far = [event[1 - centre_end] for event in chosen]
            if len(set(far)) == size and chosen[-1][2] - chosen[0][2] <= window:
                for order in permutations(far):
                    if has_labels((centre, *order)):
                        yield chosen, (centre, *order)


def motifs(events, window, around=None):
    found = Counter()
    for triple in combinations(events, 3):
        seen = list(dict.fromkeys(end for event in triple for end in event[:2]))
        first, second, third = (event[2] for event in triple)
        if len(seen) <= 3 and first < second < third <= first + window:
            name = ",".join(f"{seen.index(a)}->{seen.index(b)}" for a, b, *_ in triple)
            found[name] += around is None or bool(set(seen) & set(around))
    return +found
