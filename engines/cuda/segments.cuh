// Reducing each row of a sparse pattern over a dense block, with a thread for each row and column.
// Neighbouring threads then read neighbouring values. A long row is cut into segments, which an
// earlier launch reduces side by side. BLOCK and SEGMENT come from segments.py.

using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

__device__ inline i64 grid_thread() { return i64(blockIdx.x) * BLOCK + threadIdx.x; }

// The first place from `begin` on whose value is at least `wanted`, or `end`.
template <class T>
__device__ inline i64 lower_bound(const T* sorted, i64 begin, i64 end, T wanted) {
  while (begin < end) {
    const i64 middle = begin + (end - begin) / 2;
    if (sorted[middle] < wanted) begin = middle + 1;
    else end = middle;
  }
  return begin;
}

struct Span {
  i64 begin, end;
};

// The segments of a row that has more than SEGMENT entries.
__device__ inline Span segments_of(Span row, const i64* segment_begins, i64 segments) {
  const i64 first = lower_bound(segment_begins, 0, segments, row.begin);
  return {first, first + (row.end - row.begin + SEGMENT - 1) / SEGMENT};
}
