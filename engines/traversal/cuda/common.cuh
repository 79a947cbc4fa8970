// Load balancing: a row of a sparse matrix takes a thread, a warp or a thread block, by its length.
// BLOCK, WARP_ROW, BLOCK_ROW, RANGE, SWEEP_EDGES and the type Value come from source.py.

using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;
// TOCAB marks a row's first column in the top bit.
constexpr u32 LOCAL_MASK = 0x7fffffffu;

__device__ inline i64 grid_thread() { return i64(blockIdx.x) * BLOCK + threadIdx.x; }

__device__ inline double warp_sum(double value) {
  for (int distance = WARP / 2; distance; distance /= 2)
    value += __shfl_xor_sync(ALL_LANES, value, distance);
  return value;
}

__device__ inline double block_sum(double value) {
  __shared__ double parts[BLOCK / WARP];
  value = warp_sum(value);
  if (threadIdx.x % WARP == 0) parts[threadIdx.x / WARP] = value;
  __syncthreads();
  double total = 0;
  for (int warp = 0; warp < BLOCK / WARP; warp++) total += parts[warp];
  __syncthreads();
  return total;
}

// The arcs from `begin` to `end`, and a number that goes with them.
struct Row {
  i64 begin, end;
  double value;
};

// Every thread of the block brings a row, which may be empty. A short one stays with its thread, a
// longer one takes its warp, and the longest take the block. Each thread that helps calls
// `visit(part, step)` for the arcs part.begin, part.begin + step, …, and the row's own thread gets the
// sum of the results. The order of that sum depends on the row alone.
template <class Visit>
__device__ double balance_rows(Row row, Visit visit) {
  __shared__ u32 long_rows[BLOCK / WARP];
  __shared__ Row current;
  const int lane = threadIdx.x % WARP;
  const bool for_block = row.end - row.begin >= BLOCK_ROW;
  const bool for_warp = !for_block && row.end - row.begin >= WARP_ROW;
  double total = for_block || for_warp ? 0.0 : visit(row, 1);

  for (u32 rest = __ballot_sync(ALL_LANES, for_warp); rest; rest &= rest - 1) {
    const int owner = __ffs(rest) - 1;
    const Row part = {__shfl_sync(ALL_LANES, row.begin, owner) + lane,
                      __shfl_sync(ALL_LANES, row.end, owner),
                      __shfl_sync(ALL_LANES, row.value, owner)};
    const double sum = warp_sum(visit(part, WARP));
    if (lane == owner) total = sum;
  }

  if (!__syncthreads_or(for_block)) return total;
  const u32 owners = __ballot_sync(ALL_LANES, for_block);
  if (lane == 0) long_rows[threadIdx.x / WARP] = owners;
  __syncthreads();
  for (int warp = 0; warp < BLOCK / WARP; warp++) {
    for (u32 rest = long_rows[warp]; rest; rest &= rest - 1) {
      const bool mine = threadIdx.x == warp * WARP + __ffs(rest) - 1;
      if (mine) current = row;
      __syncthreads();
      const Row part = {current.begin + threadIdx.x, current.end, current.value};
      const double sum = block_sum(visit(part, BLOCK));
      if (mine) total = sum;
    }
  }
  return total;
}

__device__ inline Row row_of(const i64* offsets, i64 index, bool present) {
  return present ? Row{offsets[index], offsets[index + 1], 0.0} : Row{};
}

// This thread's vertex, or -1, when each block takes `rows_per_block` vertices of a list.
__device__ inline i64 listed_vertex(const u32* list, i64 count, int rows_per_block) {
  const i64 place = i64(blockIdx.x) * rows_per_block + threadIdx.x;
  return threadIdx.x < rows_per_block && place < count ? i64(list[place]) : -1;
}

// Sets a depth that was -1, and returns the old one. Other threads may be doing the same: the first
// read only spares most of them the atomic.
__device__ inline int try_set_depth(int* place, int depth) {
  const int seen = *static_cast<volatile int*>(place);
  return seen < 0 ? atomicCAS(place, -1, depth) : seen;
}
