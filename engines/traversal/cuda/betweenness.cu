// Brandes' algorithm, with paths and coefficients as in brandes.py and level_sync.py.

// For the whole grid on one source: a level's sums, and then one of the two kernels that use them.
extern "C" __global__ void __launch_bounds__(BLOCK)
sum_level(const u32* level, i64 count, int rows_per_block, const i64* offsets, const u32* columns,
          const double* values, double* sums) {
  const i64 vertex = listed_vertex(level, count, rows_per_block);
  const double sum = balance_rows(row_of(offsets, vertex, vertex >= 0), [=](Row part, int step) {
    double total = 0;
    for (i64 arc = part.begin; arc < part.end; arc += step) total += __ldg(values + columns[arc]);
    return total;
  });
  if (vertex >= 0) sums[vertex] = sum;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
set_paths(const u32* level, i64 count, const double* sums, double* paths) {
  const i64 vertex = listed_vertex(level, count, BLOCK);
  if (vertex >= 0) paths[vertex] = sums[vertex];
}

extern "C" __global__ void __launch_bounds__(BLOCK)
set_coefficients(const u32* level, i64 count, const double* sums, const double* paths,
                 double* coefficients, double* scores) {
  const i64 vertex = listed_vertex(level, count, BLOCK);
  if (vertex < 0) return;
  coefficients[vertex] = 1 / paths[vertex] + sums[vertex];
  scores[vertex] += paths[vertex] * sums[vertex];
}

// A thread block per source, so that a level costs a barrier and not a launch. Each block has a row
// of the four work arrays, and leaves `depths` at -1 and `counts` at 0, as it found them. A vertex's
// count is its paths until the backward pass reaches it, and then its coefficient.
extern "C" __global__ void __launch_bounds__(BLOCK)
block_per_source(const i64* sources, i64 source_count, const i64* offsets, const u32* targets,
                 i64 vertices, double one_path, int* depths, u32* queue, u32* level_starts,
                 double* counts, double* scores) {
  __shared__ u32 queued;
  depths += blockIdx.x * vertices;
  queue += blockIdx.x * vertices;
  level_starts += blockIdx.x * vertices;
  counts += blockIdx.x * vertices;

  for (i64 turn = blockIdx.x; turn < source_count; turn += gridDim.x) {
    if (threadIdx.x == 0) {
      queue[0] = sources[turn];
      depths[sources[turn]] = 0;
      counts[sources[turn]] = one_path;
      queued = 1;
    }
    __syncthreads();

    int depth = 0;
    u32 head = 0, tail = 1;
    while (head < tail) {
      if (threadIdx.x == 0) level_starts[depth] = head;
      depth++;
      for (u32 first = head; first < tail; first += BLOCK) {
        const bool present = first + threadIdx.x < tail;
        const u32 vertex = present ? queue[first + threadIdx.x] : 0;
        Row row = row_of(offsets, vertex, present);
        if (present) row.value = counts[vertex];
        balance_rows(row, [=](Row part, int step) {
          for (i64 arc = part.begin; arc < part.end; arc += step) {
            const u32 target = targets[arc];
            const int seen = try_set_depth(depths + target, depth);
            if (seen < 0) queue[atomicAdd(&queued, 1u)] = target;
            if (seen < 0 || seen == depth) atomicAdd(counts + target, part.value);
          }
          return 0.0;
        });
      }
      __syncthreads();
      head = tail;
      tail = queued;
      __syncthreads();
    }

    const u32 reached = tail;
    for (; depth > 1; depth--, tail = head) {
      head = level_starts[depth - 1];
      for (u32 first = head; first < tail; first += BLOCK) {
        const bool present = first + threadIdx.x < tail;
        const u32 vertex = present ? queue[first + threadIdx.x] : 0;
        const Row row = row_of(offsets, vertex, present);
        const double successor_sum = balance_rows(row, [=](Row part, int step) {
          double total = 0;
          for (i64 arc = part.begin; arc < part.end; arc += step)
            if (depths[targets[arc]] == depth) total += counts[targets[arc]];
          return total;
        });
        if (present) {
          const double paths = counts[vertex], dependency = paths * successor_sum;
          counts[vertex] = 1 / paths + successor_sum;
          if (dependency != 0) atomicAdd(scores + vertex, dependency);
        }
      }
      __syncthreads();
    }

    for (u32 place = threadIdx.x; place < reached; place += BLOCK) {
      depths[queue[place]] = -1;
      counts[queue[place]] = 0;
    }
    __syncthreads();
  }
}
