"""The set operations that kernels are made of. None branches on the data in its inner loop.

A list is sorted, and given as a pointer and a range. A vertex's mark has a bit for each row of
an earlier level that holds it, so one load tests it against them all.
"""

from graphmill.engines.jit import lowest_bit, prefetch
from graphmill.engines.mining.cpu.intrinsics import Pointer, advance, step, without_lowest
from graphmill.engines.mining.ordering import BLOCK


@step
def lower_bound(items: Pointer, start: int, end: int, value: int) -> int:
    """The first position in a list whose item is at least `value`."""
    length = end - start
    while length > 1:
        half = length >> 1
        start += half * (items[start + half - 1] < value)
        length -= half
    if length > 0:
        start += items[start] < value
    return start


@step
def prefetch_row(items: Pointer, start: int) -> None:
    """Eight cache lines, whatever the row's length, so that there is no branch to mispredict."""
    for line in range(8):
        prefetch(items, start + 16 * line)


@step
def toggle_marks(items: Pointer, start: int, end: int, marks: Pointer, bit: int) -> None:
    for i in range(start, end):
        marks[items[i]] ^= bit


@step
def count_marked(items: Pointer, start: int, end: int, marks: Pointer, mask: int, want: int) -> int:
    """The items whose mark, under `mask`, is `want`."""
    found = 0
    while start + BLOCK < end:
        for i in range(BLOCK):
            found += marks[items[start + i]] & mask == want
        start += BLOCK
    # The last block is taken whole too, since a loop over the remainder would be mispredicted.
    if start < end:
        for i in range(BLOCK):
            found += (marks[items[min(start + i, end - 1)]] & mask == want) & (start + i < end)
    return found


@step
def filter_marked(
    items: Pointer,
    start: int,
    end: int,
    marks: Pointer,
    mask: int,
    want: int,
    labels: Pointer,
    label: int,
    kept: Pointer,
) -> int:
    """Copy the items with the wanted mark, and with `label` unless it is negative."""
    found = 0
    for i in range(start, end):
        item = items[i]
        kept[found] = item
        found += (marks[item] & mask == want) & (label < 0 or labels[item] == label)
    return found


@step
def add_to_marked(
    items: Pointer,
    start: int,
    end: int,
    marks: Pointer,
    mask: int,
    want: int,
    labels: Pointer,
    label: int,
    counts: Pointer,
    amount: int,
) -> None:
    """Add `amount` to the items that `filter_marked` would keep."""
    for i in range(start, end if amount else start):
        item = items[i]
        matches = (marks[item] & mask == want) & (label < 0 or labels[item] == label)
        counts[item] += amount * matches


@step
def fill_table(
    items: Pointer,
    start: int,
    end: int,
    offsets: Pointer,
    targets: Pointer,
    table: Pointer,
    entries: Pointer,
) -> int:
    """Count every vertex's neighbours in a list, and note the vertices that have any."""
    used = 0
    for i in range(start, end):
        for arc in range(offsets[items[i]], offsets[items[i] + 1]):
            vertex = targets[arc]
            paths = table[vertex]
            table[vertex] = paths + 1
            entries[used] = vertex
            used += paths == 0
    return used


@step
def flush_table(
    items: Pointer,
    start: int,
    end: int,
    offsets: Pointer,
    targets: Pointer,
    pending_counts: Pointer,
    counts: Pointer,
) -> None:
    """The reverse of `fill_table`: each item collects its neighbours' pending counts."""
    for i in range(start, end):
        amount = 0
        for arc in range(offsets[items[i]], offsets[items[i] + 1]):
            amount += pending_counts[targets[arc]]
        counts[items[i]] += amount


@step
def clear_table(table: Pointer, entries: Pointer, used: int) -> None:
    for i in range(used):
        table[entries[i]] = 0


@step
def toggle_masks(
    items: Pointer, start: int, end: int, offsets: Pointer, targets: Pointer, masks: Pointer
) -> None:
    """Give every vertex a bitmap of its neighbours in a list. Doing so again clears them."""
    words = (end - start + 63) >> 6
    for i in range(end - start):
        column, bit = advance(masks, i >> 6), 1 << (i & 63)
        for arc in range(offsets[items[start + i]], offsets[items[start + i] + 1]):
            column[targets[arc] * words] ^= bit


@step
def bits_from(place: int) -> int:
    """The bits of a word from this place in the bitmap on."""
    return -1 << (place & 63)


@step
def bits_before(place: int) -> int:
    """The bits before this place, in the word that holds the place before it."""
    return ~(-2 << ((place - 1) & 63))


@step
def window(word: int, start: int, end: int) -> int:
    """The bits of a word that lie in a range which overlaps it."""
    low = bits_from(start) if word == start >> 6 else -1
    return low & (bits_before(end) if word == (end - 1) >> 6 else -1)


@step
def has_bit(bitmap: Pointer, place: int) -> int:
    bit: int = bitmap[place >> 6] >> (place & 63) & 1
    return bit


@step
def fill_bitmap(members: Pointer, size: int, labels: Pointer, label: int, bitmap: Pointer) -> None:
    """Set the bits of the members with `label`, or of all if it is negative."""
    for word in range((size + 63) >> 6):
        bitmap[word] = window(word, 0, size) if label < 0 else 0
    if label >= 0:
        for i in range(size):
            bitmap[i >> 6] |= (labels[members[i]] == label) << (i & 63)


@step
def fill_matrix(
    members: Pointer,
    size: int,
    dag_offsets: Pointer,
    dag_targets: Pointer,
    slots: Pointer,
    hits: Pointer,
    matrix: Pointer,
) -> None:
    """Write a bitmap of each member's higher neighbours among the members."""
    words = (size + 63) >> 6
    for i in range(size):
        slots[members[i]] = i + 1
        prefetch(dag_targets, dag_offsets[members[i]])
    for i in range(size):
        next_row = dag_offsets[members[min(i + 3, size - 1)]]
        for line in range(1, 4):
            prefetch(dag_targets, next_row + 16 * line)
        start, end = dag_offsets[members[i]], dag_offsets[members[i] + 1]
        if size < 64:
            # Outsiders have slot 0, and their bit is shifted away.
            bits = 0
            while start < end:
                for j in range(BLOCK):
                    bits |= 1 << slots[dag_targets[start + j]]
                start += BLOCK
            matrix[i] = bits >> 1 & ~bits_from(63)
            continue
        found = 0
        while start < end:
            for j in range(BLOCK):
                slot = slots[dag_targets[start + j]]
                hits[found] = slot
                found += slot != 0
            start += BLOCK
        row = advance(matrix, i * words)
        for word in range(words):
            row[word] = 0
        for j in range(found):
            row[(hits[j] - 1) >> 6] |= 1 << ((hits[j] - 1) & 63)
    for i in range(size):
        slots[members[i]] = 0


@step
def mirror_matrix(size: int, matrix: Pointer) -> None:
    """Add each member's lower neighbours. Going down, a row is read before it gains any."""
    words = (size + 63) >> 6
    for i in range(size - 1, -1, -1):
        for word in range(i >> 6, words):
            bits = matrix[i * words + word]
            while bits:
                matrix[(word * 64 + lowest_bit(bits)) * words + (i >> 6)] |= 1 << (i & 63)
                bits = without_lowest(bits)
