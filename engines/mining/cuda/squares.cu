// 4-cycles as pairs of wedges from their highest vertex: a block per root, a warp per edge.

template <class Visit>
__device__ inline void each_wedge(unsigned root, const i64* offsets, const i64* split,
                                  const unsigned* targets, Visit visit) {
    for (i64 arc = offsets[root] + (threadIdx.x >> 5); arc < split[root]; arc += blockDim.x >> 5) {
        const unsigned middle = targets[arc];
        const List ends = below(span(targets, offsets[middle], offsets[middle + 1]), root);
        for (int i = lane(); i < ends.size; i += 32) visit(middle, ends.items[i]);
    }
    __syncthreads();
}

// `tables` holds a counter per vertex and block, zero before and after. Each cycle adds 2
// to its vertices. The total of all 4-cycles is under edges^2, so one word holds it.
extern "C" __global__ void squares(const unsigned* roots, int root_count, const i64* offsets,
                                   const i64* split, const unsigned* targets, i64 vertices,
                                   unsigned* tables, u64* total, u64* vertex_counts) {
    unsigned* wedges = tables + blockIdx.x * vertices;
    for (int i = blockIdx.x; i < root_count; i += gridDim.x) {
        const unsigned root = roots[i];
        u64 cycles = 0;
        each_wedge(root, offsets, split, targets,
                   [&](unsigned, unsigned end) { cycles += atomicAdd(wedges + end, 1u); });
        for (int step = 16; step; step >>= 1) cycles += __shfl_down_sync(ALL, cycles, step);
        if (lane() == 0 && cycles) {
            atomicAdd(total, cycles);
            if (vertex_counts) atomicAdd(vertex_counts + root, 2 * cycles);
        }
        if (vertex_counts) {
            each_wedge(root, offsets, split, targets, [&](unsigned middle, unsigned end) {
                if (const u64 others = wedges[end] - 1) {
                    atomicAdd(vertex_counts + middle, 2 * others);
                    atomicAdd(vertex_counts + end, others);
                }
            });
        }
        // Many threads store the same zero.
        volatile unsigned* cleared = wedges;
        each_wedge(root, offsets, split, targets, [&](unsigned, unsigned end) { cleared[end] = 0; });
    }
}
