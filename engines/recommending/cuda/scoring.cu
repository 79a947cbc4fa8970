// The graph filter's hops, the embedding model's products, and each user's best items.
// A panel has a row for each item or user of the graph, and a column for each user being scored.
// Scores have a row for each user being scored. PRODUCT_TILE and TRANSPOSE_TILE come from Python.

__device__ inline float sum_over(Span entries, const u32* columns, int width, int column,
                                 const float* panel) {
  float sum = 0;
  for (i64 entry = entries.begin; entry < entries.end; entry++)
    sum += panel[i64(columns[entry]) * width + column];
  return sum;
}

extern "C" __global__ void __launch_bounds__(BLOCK) sum_segments(
    const i64* begins, const i64* ends, i64 segments, const u32* columns, int width,
    const float* panel, float* parts) {
  const i64 at = grid_thread(), segment = at / width;
  if (segment >= segments) return;
  parts[at] = sum_over({begins[segment], ends[segment]}, columns, width, at % width, panel);
}

// out = diag(scale) · pattern · panel.
extern "C" __global__ void __launch_bounds__(BLOCK) sum_rows(
    const i64* offsets, i64 rows, const i64* begins, i64 segments, const u32* columns, int width,
    const float* panel, const float* parts, const float* scale, float* out) {
  const i64 at = grid_thread(), row = at / width;
  if (row >= rows) return;
  const int column = at % width;
  const Span entries = {offsets[row], offsets[row + 1]};
  float sum = 0;
  if (entries.end - entries.begin <= SEGMENT) {
    sum = sum_over(entries, columns, width, column, panel);
  } else {
    const Span own = segments_of(entries, begins, segments);
    for (i64 segment = own.begin; segment < own.end; segment++)
      sum += parts[segment * width + column];
  }
  out[at] = sum * scale[row];
}

// The places are distinct.
extern "C" __global__ void __launch_bounds__(BLOCK) add_at(
    const i64* places, const float* values, i64 count, float weight, float* panel) {
  const i64 at = grid_thread();
  if (at < count) panel[places[at]] += weight * values[at];
}

// Padding, which has a negative place, gives 0.
extern "C" __global__ void __launch_bounds__(BLOCK) take(
    const float* values, const i64* places, i64 count, float* out) {
  const i64 at = grid_thread();
  if (at < count) out[at] = places[at] < 0 ? 0.0f : values[places[at]];
}

// scores[user, item] = panel[item, user] · factors[item] + terms[item], a square tile to a block.
extern "C" __global__ void __launch_bounds__(BLOCK) transpose(
    const float* panel, i64 items, int users, const float* factors, const float* terms,
    float* scores) {
  constexpr int SIDE = TRANSPOSE_TILE;
  // The spare column spreads a column of the tile over the banks.
  __shared__ float tile[SIDE][SIDE + 1];
  const int across = (users + SIDE - 1) / SIDE, x = threadIdx.x % SIDE;
  const i64 first_item = i64(blockIdx.x / across) * SIDE;
  const int first_user = blockIdx.x % across * SIDE;
  for (int y = threadIdx.x / SIDE; y < SIDE; y += BLOCK / SIDE)
    if (first_item + y < items && first_user + x < users)
      tile[y][x] = panel[(first_item + y) * users + first_user + x];
  __syncthreads();
  const i64 item = first_item + x;
  for (int y = threadIdx.x / SIDE; y < SIDE; y += BLOCK / SIDE)
    if (item < items && first_user + y < users)
      scores[(first_user + y) * items + item] = tile[x][y] * factors[item] + terms[item];
}

// scores[user, first + row] = vectors[user] · table[row] + bias[first + row].
// A block makes a square tile, and each of its 16 × 16 threads a few entries of that.
extern "C" __global__ void __launch_bounds__(BLOCK) product(
    const float* vectors, int users, const float* table, i64 rows, int dim, i64 first,
    const float* bias, i64 items, float* scores) {
  constexpr int SIDE = PRODUCT_TILE, THREADS = 16, EACH = SIDE / THREADS;
  static_assert(THREADS * THREADS == BLOCK, "the threads must make a square");
  __shared__ float left[THREADS][SIDE + 1], right[THREADS][SIDE + 1];
  const int across = (users + SIDE - 1) / SIDE;
  const int x = threadIdx.x % THREADS, y = threadIdx.x / THREADS;
  const i64 first_row = i64(blockIdx.x / across) * SIDE;
  const i64 first_user = blockIdx.x % across * SIDE;
  float sums[EACH][EACH] = {};
  for (int start = 0; start < dim; start += THREADS) {
    const int k = start + x;
    for (int at = y; at < SIDE; at += THREADS) {
      left[x][at] = k < dim && first_user + at < users ? vectors[(first_user + at) * dim + k] : 0;
      right[x][at] = k < dim && first_row + at < rows ? table[(first_row + at) * dim + k] : 0;
    }
    __syncthreads();
    for (int step = 0; step < THREADS; step++)
      for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++)
          sums[i][j] += left[step][y + i * THREADS] * right[step][x + j * THREADS];
    __syncthreads();
  }
  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) {
      const i64 user = first_user + y + i * THREADS, row = first_row + x + j * THREADS;
      if (user < users && row < rows)
        scores[user * items + first + row] = sums[i][j] + bias[first + row];
    }
  }
}

// A greater key is a better item: by its score, and among ties by its lower number.
__device__ inline u64 key_of(float score, i64 item) {
  union { float real; u32 bits; } value = {score == 0 ? 0.0f : score};
  const u32 ordered = value.bits >> 31 ? ~value.bits : value.bits | 0x80000000u;
  return u64(ordered) << 32 | ~u32(item);
}

// A block finds one user's `length` best items, in any order, by a radix select: each pass over the
// scores settles a further byte of the least key to keep. The user's own items are first set to
// `excluded`, which is minus infinity. Places that stay empty keep what `best` held.
extern "C" __global__ void __launch_bounds__(BLOCK) select_best(
    float* scores, i64 items, const i64* offsets, const u32* owned, float excluded, int length,
    int* best) {
  static_assert(BLOCK == 256, "a thread clears each bucket");
  __shared__ u32 buckets[256], wanted, filled;
  __shared__ u64 least;
  __shared__ bool settled;
  const i64 user = blockIdx.x;
  float* row = scores + user * items;
  for (i64 entry = offsets[user] + threadIdx.x; entry < offsets[user + 1]; entry += BLOCK)
    row[owned[entry]] = excluded;
  if (threadIdx.x == 0) wanted = length, filled = 0, least = 0;

  for (int shift = 56; shift >= 0; shift -= 8) {
    buckets[threadIdx.x] = 0;
    __syncthreads();
    const u64 prefix = least >> shift >> 8;
    for (i64 item = threadIdx.x; item < items; item += BLOCK) {
      const float score = row[item];
      const u64 head = key_of(score, item) >> shift;
      if (score > excluded && head >> 8 == prefix) atomicAdd(&buckets[head & 255], 1u);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      int digit = 255;
      while (digit > 0 && buckets[digit] < wanted) wanted -= buckets[digit--];
      least |= u64(digit) << shift;
      settled = buckets[digit] <= wanted;
    }
    __syncthreads();
    if (settled) break;
  }

  for (i64 item = threadIdx.x; item < items; item += BLOCK) {
    const float score = row[item];
    if (score > excluded && key_of(score, item) >= least)
      best[user * length + atomicAdd(&filled, 1u)] = item;
  }
}
