"""What generated searches call: ranges of time in a list, and the root's table.

The table holds a batch of the root's events, or of the paths of two events that start with those,
grouped by the vertex at which they end. A group is in the order of the root's events.
"""

from numpy import int64

from graphmill.engines.mining.cpu.intrinsics import Pointer, step

# The table's columns. The first three hold its entries until they are grouped.
(KEY, NEW_ROOT_EVENT, NEW_FAR_EVENT, ROOT_EVENT, ROOT_TIME, FAR_EVENT, FAR_TIME, VIA) = range(8)
COLUMNS = 8


@step
def first_from(values: Pointer, start: int, stop: int, least: int) -> int:
    """The first place in a sorted range whose value is `least` or more."""
    left = stop - start
    if left <= 0:
        return start
    while left > 1:
        half = left >> 1
        start += half * (values[start + half - 1] < least)
        left -= half
    return int64(start + (values[start] < least))  # type: ignore[return-value]


@step
def between(values: Pointer, start: int, stop: int, low: int, high: int) -> tuple[int, int]:
    """The part of a sorted range whose values are from `low` to `high`, both included."""
    start = first_from(values, start, stop, low)
    if start == stop or values[start] > high:
        return start, start
    return start, first_from(values, start + 1, stop, high + 1)


@step
def pair_range(
    offsets: Pointer,
    times: Pointer,
    ends: Pointer,
    first_row: int,
    flip: int,
    near: int,
    far: int,
    low: int,
    high: int,
) -> tuple[int, int]:
    """The events from `near` to `far`, or the other way, in lists that are sorted by end."""
    row, end = (first_row + far, near) if flip else (first_row + near, far)
    start, stop = between(ends, offsets[row], offsets[row + 1], end, end)
    return between(times, start, stop, low, high)


@step
def lacks_label(labels: Pointer, vertex: int, wanted: int) -> bool:
    return wanted >= 0 and labels[vertex] != wanted


@step
def in_table(present: Pointer, vertex: int) -> int:
    """A bit for each vertex stays in the cache, where the groups' bounds would not."""
    return (present[vertex >> 6] >> (vertex & 63)) & 1  # type: ignore[no-any-return]


@step
def stage_arcs(
    times: Pointer,
    ends: Pointer,
    root: int,
    event: int,
    stop: int,
    window: int,
    table: Pointer,
    width: int,
    room: int,
) -> tuple[int, int]:
    """Take the root's events for a window's length. Gives the next event, and the entries."""
    entries, latest = 0, times[event] + window
    while event < stop and entries < room and times[event] <= latest:
        table[KEY * width + entries] = ends[event]
        table[NEW_ROOT_EVENT * width + entries] = table[NEW_FAR_EVENT * width + entries] = event
        entries += ends[event] < root
        event += 1
    return event, entries


@step
def stage_paths(
    offsets: Pointer,
    times: Pointer,
    ends: Pointer,
    labels: Pointer,
    root: int,
    event: int,
    stop: int,
    window: int,
    table: Pointer,
    width: int,
    room: int,
    first_row: int,
    label: int,
    min_gap: int,
    max_gap: int,
) -> tuple[int, int]:
    """As `stage_arcs`, with a second event. The table's width exceeds `room` by a whole list."""
    entries, latest = 0, times[event] + window
    while event < stop and entries < room and times[event] <= latest:
        via = ends[event]
        if via < root and not lacks_label(labels, via, label):
            row_stop = offsets[first_row + via + 1]
            far = first_from(times, offsets[first_row + via], row_stop, times[event] + min_gap)
            high = times[event] + max_gap
            while far < row_stop and times[far] <= high:
                table[KEY * width + entries] = ends[far]
                table[NEW_ROOT_EVENT * width + entries] = event
                table[NEW_FAR_EVENT * width + entries] = far
                entries += ends[far] < root
                far += 1
        event += 1
    return event, entries


@step
def group_entries(
    times: Pointer,
    ends: Pointer,
    table: Pointer,
    width: int,
    entries: int,
    groups: Pointer,
    present: Pointer,
) -> None:
    """A counting sort. The group of a vertex v then runs from `groups[2v]` to `groups[2v + 1]`."""
    for entry in range(entries):
        groups[2 * table[KEY * width + entry] + 1] += 1
    taken = 0
    for entry in range(entries):
        key = table[KEY * width + entry]
        if not in_table(present, key):
            present[key >> 6] |= 1 << (key & 63)
            groups[2 * key] = taken
            taken += groups[2 * key + 1]
            groups[2 * key + 1] = groups[2 * key]
        place = groups[2 * key + 1]
        groups[2 * key + 1] += 1
        root_event = table[NEW_ROOT_EVENT * width + entry]
        far_event = table[NEW_FAR_EVENT * width + entry]
        table[ROOT_EVENT * width + place] = root_event
        table[ROOT_TIME * width + place] = times[root_event]
        table[FAR_EVENT * width + place] = far_event
        table[FAR_TIME * width + place] = times[far_event]
        table[VIA * width + place] = ends[root_event]


@step
def clear_table(
    table: Pointer, width: int, entries: int, groups: Pointer, present: Pointer
) -> None:
    for entry in range(entries):
        key = table[KEY * width + entry]
        groups[2 * key + 1] = present[key >> 6] = 0
