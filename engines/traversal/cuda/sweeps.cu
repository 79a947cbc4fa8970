// Moving one range's values along a section's edges, into another range's sums or minima.
//
// Sections are as in edge_blocks.py: a row of `segments` is a src block, a dst block and the end of
// its edges. Threads take edges, not vertices, so hubs need no balancing, but receivers need atomics.

constexpr int SEGMENT_COLUMNS = 3, STOP = 2, PLACE_BITS = 16;

// The segment of an edge, which is none of those before `low`.
__device__ inline i64 find_segment(const i64* segments, i64 low, i64 count, i64 edge) {
  if (edge < segments[low * SEGMENT_COLUMNS + STOP]) return low;
  for (i64 high = count - 1; low < high;) {
    const i64 middle = (low + high) / 2;
    if (edge < segments[middle * SEGMENT_COLUMNS + STOP]) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Calls `visit(sender, receiver, edge)` for this thread's part of its block's SWEEP_EDGES edges.
// With `changed`, only the sending blocks that it marks are followed.
template <class Visit>
__device__ void sweep(const i64* segments, i64 count, const u32* edges, bool forward, int bits,
                      const bool* changed, Visit visit) {
  const i64 first = i64(blockIdx.x) * SWEEP_EDGES;
  const i64 end = min(first + SWEEP_EDGES, segments[(count - 1) * SEGMENT_COLUMNS + STOP]);
  i64 segment = 0;
  for (i64 edge = first + threadIdx.x; edge < end; edge += BLOCK) {
    segment = find_segment(segments, segment, count, edge);
    const i64* blocks = segments + segment * SEGMENT_COLUMNS;
    if (changed && !changed[blocks[!forward]]) continue;
    const u32 places = edges[edge];
    const i64 src = blocks[0] << bits | places >> PLACE_BITS;
    const i64 dst = blocks[1] << bits | (places & ((1u << PLACE_BITS) - 1));
    visit(forward ? src : dst, forward ? dst : src, edge);
  }
}

extern "C" __global__ void __launch_bounds__(BLOCK)
add(const i64* segments, i64 count, const u32* edges, bool forward, int bits,
    const double* weights, double unit, const Value* values, double* sums) {
  sweep(segments, count, edges, forward, bits, nullptr, [=](i64 sender, i64 receiver, i64 edge) {
    const double value = values[sender];
    atomicAdd(sums + receiver, weights ? value * (weights[edge] / unit) : value);
  });
}

// The first read only spares most offers the atomic. `lowered` marks the blocks in which one won.
template <class Word>
__device__ inline void offer(Word value, i64 receiver, int bits, Word* lowest, u32* lowered) {
  if (value < static_cast<volatile Word*>(lowest)[receiver] &&
      value < atomicMin(lowest + receiver, value))
    static_cast<volatile u32*>(lowered)[receiver >> bits] = 1;
}

// In both relaxations `values` may be `lowest` itself, so it is read as volatile.
extern "C" __global__ void __launch_bounds__(BLOCK)
relax_counts(const i64* segments, i64 count, const u32* edges, bool forward, int bits,
             u32 length, const volatile u32* values, const bool* changed, u32* lowest,
             u32* lowered) {
  sweep(segments, count, edges, forward, bits, changed, [=](i64 sender, i64 receiver, i64) {
    // An unreached sender holds the greatest u32, and the sum must not wrap around.
    const u64 sum = u64(values[sender]) + length;
    if (sum <= ~0u) offer(u32(sum), receiver, bits, lowest, lowered);
  });
}

// Non-negative doubles compare as their bits do, which gives them an atomic minimum.
union Distance {
  u64 word;
  double value;
};

extern "C" __global__ void __launch_bounds__(BLOCK)
relax_distances(const i64* segments, i64 count, const u32* edges, bool forward, int bits,
                const double* weights, const volatile u64* values, const bool* changed,
                u64* lowest, u32* lowered) {
  sweep(segments, count, edges, forward, bits, changed, [=](i64 sender, i64 receiver, i64 edge) {
    Distance distance = {values[sender]};
    distance.value += weights[edge];
    offer(distance.word, receiver, bits, lowest, lowered);
  });
}
