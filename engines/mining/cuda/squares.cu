// 4-cycles as pairs of wedges from their highest vertex, through a middle, to an end.

constexpr int COUNT = 1, CREDIT = 2, CLEAR = 4;

// A root's wedges. Each of `warps` takes a middle, and its lanes the ends, counted from `first_end`.
struct Wedges {
    List middles;
    const i64 *end_starts, *end_stops;
    const unsigned* ends;
    unsigned root, first_end;
    int warps;

    template <class Visit>
    __device__ void each(Visit visit) const {
        for (i64 i = warp() % warps; i < middles.size; i += warps) {
            const unsigned middle = middles.items[i];
            const List row = span(ends, end_starts[middle], end_stops[middle]);
            for (int j = lane(); j < row.size && row.items[j] < root; j += 32)
                visit(middle, row.items[j] - first_end);
        }
        __syncthreads();
    }
};

// Root r is the vertex `first_root` + r. Its middles run from `starts[r]` to `stops[r]`, and a
// middle's ends likewise. `tables` holds `table_size` counters for each team, which stand for the
// ends from `first_end` on, and are zero before and after.
//
// A team of `team_size` blocks takes a root. Blocks cannot wait for each other, so a team of several
// takes one root, and one of the `steps` in each launch.
//
// Each cycle adds 2 to its vertices' counts.
extern "C" __global__ void squares(
    const unsigned* roots, int root_count, int team_size, int steps, unsigned first_root,
    const i64* starts, const i64* stops, const unsigned* middles,
    const i64* end_starts, const i64* end_stops, const unsigned* ends,
    unsigned first_end, i64 table_size, unsigned* tables,
    u64* sum, u64* root_counts, u64* middle_counts, u64* end_counts) {
    const int team = blockIdx.x / team_size, warps = team_size * (blockDim.x >> 5);
    unsigned* wedges = tables + team * table_size;
    for (i64 i = team; i < root_count; i += gridDim.x / team_size) {
        const unsigned root = roots[i];
        const List row = span(middles, starts[root], stops[root]);
        const Wedges paths = {row, end_starts, end_stops, ends, first_root + root, first_end, warps};
        if (steps & COUNT) {
            u64 cycles = 0;
            paths.each([&](unsigned, unsigned end) { cycles += atomicAdd(wedges + end, 1u); });
            cycles = warp_sum(cycles);
            if (lane() == 0) Int128{cycles, 0}.add_to(sum);
            if (root_counts) add_count_once(root_counts + root, 2 * cycles);
        }
        if (steps & CREDIT) {
            paths.each([&](unsigned middle, unsigned end) {
                if (const u64 others = wedges[end] - 1) {
                    atomicAdd(middle_counts + middle, 2 * others);
                    atomicAdd(end_counts + end, others);
                }
            });
        }
        // Many threads store the same zero.
        volatile unsigned* cleared = wedges;
        if (steps & CLEAR) paths.each([&](unsigned, unsigned end) { cleared[end] = 0; });
    }
}
