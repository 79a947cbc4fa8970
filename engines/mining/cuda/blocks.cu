// Cliques whose lowest vertex lies in one block of a divided graph. A root's row holds its higher
// neighbours, and `counts`, unless it is null, has an entry for each of those arcs.

// An arc of the roots, as a place in its root's row.
struct Arc {
    int root, place, size, words;
    i64 first;

    __device__ Arc(i64 arc, const i64* offsets, int root_count) {
        root = lower_bound(offsets, root_count, arc + 1) - 1;
        first = offsets[root], place = arc - first;
        size = offsets[root + 1] - first, words = (size + 31) >> 5;
    }
};

// Pass one block's rows by the roots. For each arc that leads into the block, a warp finds the
// triangles. It counts them, or with `matrices` writes them as a row of the root's bit matrix.
extern "C" __global__ void close_triangles(
    const i64* offsets, const unsigned* targets, int root_count, const i64* matrix_starts,
    unsigned* matrices, u64* sum, u64* counts,
    unsigned first_row, unsigned row_count, const i64* row_offsets, const unsigned* row_targets) {
    const i64 arcs = offsets[root_count], threads = (i64)gridDim.x * blockDim.x;
    u64 total = 0;
    for (i64 base = 32 * warp(); base < arcs; base += threads) {
        const bool reaches = base + lane() < arcs && targets[base + lane()] - first_row < row_count;
        for (unsigned left = __ballot_sync(ALL, reaches); left; left &= left - 1) {
            const Arc arc(base + __ffs(left) - 1, offsets, root_count);
            if (matrices && matrix_starts[arc.root] == matrix_starts[arc.root + 1]) continue;
            const unsigned* members = targets + arc.first;
            const unsigned middle = members[arc.place] - first_row;
            const List row = span(row_targets, row_offsets[middle], row_offsets[middle + 1]);
            int found = 0;
            for (int k = arc.place >> 5; k < arc.words; ++k) {
                const int i = 32 * k + lane();
                const bool closes = i > arc.place && i < arc.size && has(row, members[i]);
                const unsigned bits = __ballot_sync(ALL, closes);
                if (matrices) {
                    if (lane() == 0) matrices[matrix_starts[arc.root] + (i64)arc.place * arc.words + k] = bits;
                    continue;
                }
                found += __popc(bits);
                if (counts && closes) add_count(counts + arc.first + i, 1);
            }
            total += found;
            if (counts) add_count_once(counts + arc.first + arc.place, found);
        }
    }
    if (lane() == 0) Int128{total, 0}.add_to(sum);
}

// The cliques that end in a set. The vertex at `last` is the highest of their others.
template <class Set>
__device__ inline u64 finish(Set set, int last, int size, u64* counts) {
    const u64 found = count_places(set, last + 1, size);
    if (counts && found) {
        add_to_places(set, last + 1, size, counts, 1);
        add_count(counts + last, found);
    }
    return found;
}

// The cliques of `size` 4 or 5 in the roots' matrices. A warp takes an arc, and a lane a third vertex.
extern "C" __global__ void search_matrices(
    const i64* offsets, const unsigned* targets, int root_count, const i64* matrix_starts,
    const unsigned* matrices, u64* sum, u64* counts, int size) {
    const i64 warps = (i64)gridDim.x * blockDim.x >> 5;
    u64 total = 0;
    for (i64 number = warp(); number < offsets[root_count]; number += warps) {
        const Arc arc(number, offsets, root_count);
        if (matrix_starts[arc.root] == matrix_starts[arc.root + 1]) continue;
        const auto row = [&](int i) { return matrices + matrix_starts[arc.root] + (i64)i * arc.words; };
        u64* own = counts ? counts + arc.first : nullptr;
        const unsigned* row1 = row(arc.place);
        u64 on_arc = 0;
        for (int i2 = arc.place + 1 + lane(); i2 < arc.size; i2 += 32) {
            if (!has_bit(row1, i2)) continue;
            const unsigned* row2 = row(i2);
            const auto common = [&](int k) { return row1[k] & row2[k]; };
            if (size == 4) {
                on_arc += finish(common, i2, arc.size, own);
                continue;
            }
            u64 found = 0;
            for (int i3 = i2 + 1; (i3 = first_place(common, i3, arc.size)) < arc.size; ++i3) {
                const unsigned* row3 = row(i3);
                found += finish([&](int k) { return common(k) & row3[k]; }, i3, arc.size, own);
            }
            if (own && found) add_count(own + i2, found);
            on_arc += found;
        }
        on_arc = warp_sum(on_arc);
        total += on_arc;
        if (counts) add_count_once(counts + number, on_arc);
    }
    if (lane() == 0) Int128{total, 0}.add_to(sum);
}
