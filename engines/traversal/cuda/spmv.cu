// SpMV, plain and in TOCAB's two forms, and PageRank's update.
//
// Thread block b has the rows from chunks[b] to chunks[b + 1], whose columns count from bases[b].
// Chunks follow the layout's order, so the blocks that run together share one cached window.

template <class Sum>
__device__ void pull_rows(const i64* chunks, const u32* bases, const i64* offsets,
                          const u32* columns, const double* weights, const Value* values,
                          Sum* sums) {
  const i64 index = chunks[blockIdx.x] + threadIdx.x;
  const bool present = index < chunks[blockIdx.x + 1];
  const Value* window = values + bases[blockIdx.x];
  const double sum = balance_rows(row_of(offsets, index, present), [=](Row part, int step) {
    double total = 0;
    for (i64 arc = part.begin; arc < part.end; arc += step) {
      const double value = __ldg(window + (columns[arc] & LOCAL_MASK));
      total += weights ? value * weights[arc] : value;
    }
    return total;
  });
  if (present) sums[index] = sum;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
pull(const i64* chunks, const u32* bases, const i64* offsets, const u32* columns,
     const double* weights, const Value* values, double* sums) {
  pull_rows(chunks, bases, offsets, columns, weights, values, sums);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
pull_partials(const i64* chunks, const u32* bases, const i64* offsets, const u32* columns,
              const double* weights, const Value* values, Value* partials) {
  pull_rows(chunks, bases, offsets, columns, weights, values, partials);
}

// A thread block owns a range of vertices. A tile names each at most once, so a barrier between
// tiles does the work of atomics.
extern "C" __global__ void __launch_bounds__(BLOCK)
merge(const i64* tile_rows, i64 tiles, const unsigned short* rows, const Value* partials,
      i64 vertices, double* sums) {
  __shared__ double range[RANGE];
  for (int i = threadIdx.x; i < RANGE; i += BLOCK) range[i] = 0;
  __syncthreads();
  for (i64 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    for (i64 row = tile_rows[tile] + threadIdx.x; row < tile_rows[tile + 1]; row += BLOCK)
      range[rows[row]] += partials[row];
    __syncthreads();
  }
  const i64 first = i64(blockIdx.x) * RANGE;
  for (int i = threadIdx.x; i < RANGE && first + i < vertices; i += BLOCK)
    sums[first + i] = range[i];
}

// Here rows are sources, and `sums` starts at zero.
extern "C" __global__ void __launch_bounds__(BLOCK)
push(const i64* chunks, const u32* bases, const i64* offsets, const u32* columns,
     const double* weights, const u32* sources, const Value* values, double* sums) {
  const i64 index = chunks[blockIdx.x] + threadIdx.x;
  const double value = index < chunks[blockIdx.x + 1] ? values[sources[index]] : 0;
  double* window = sums + bases[blockIdx.x];
  Row row = row_of(offsets, index, value != 0);
  row.value = value;
  balance_rows(row, [=](Row part, int step) {
    for (i64 arc = part.begin; arc < part.end; arc += step) {
      const double term = weights ? part.value * weights[arc] : part.value;
      atomicAdd(window + (columns[arc] & LOCAL_MASK), term);
    }
    return 0.0;
  });
}

// One PageRank step. Each block leaves its change in rank and its dangling rank in `totals`.
extern "C" __global__ void __launch_bounds__(BLOCK)
update_ranks(const double* sums, const Value* out_weights, const double* restart, double damping,
             double base_rank, i64 vertices, Value* contribs, double* totals) {
  double change = 0, dangling = 0;
  for (i64 v = grid_thread(); v < vertices; v += i64(gridDim.x) * BLOCK) {
    const double rank = damping * sums[v] + (restart ? base_rank * restart[v] : base_rank);
    const double out_weight = fabs(double(out_weights[v]));
    const Value contrib = rank / out_weight;
    change += fabs(double(contrib) - contribs[v]) * out_weight;
    if (out_weights[v] < 0) dangling += rank;
    contribs[v] = contrib;
  }
  change = block_sum(change);
  dangling = block_sum(dangling);
  if (threadIdx.x == 0) {
    totals[2 * blockIdx.x] = change;
    totals[2 * blockIdx.x + 1] = dangling;
  }
}
