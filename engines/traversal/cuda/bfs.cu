// The levels of a breadth-first search.
//
// Whoever sets a vertex's depth appends it to the queue. counts[0] is the queue's length, and
// counts[1] the number of arcs out of all its vertices.

// Returns the arcs out of the vertex if this call claimed it, else 0.
__device__ inline double claim(u32 vertex, int depth, const i64* out_offsets, int* depths,
                               u32* queue, u64* counts) {
  if (try_set_depth(depths + vertex, depth) >= 0) return 0;
  queue[atomicAdd(counts, 1ull)] = vertex;
  return out_offsets[vertex + 1] - out_offsets[vertex];
}

__device__ inline void count_arcs(double arcs, u64* counts) {
  arcs = block_sum(arcs);
  if (threadIdx.x == 0 && arcs > 0) atomicAdd(counts + 1, u64(arcs));
}

extern "C" __global__ void start_search(u32 source, const i64* out_offsets, int* depths,
                                        u32* queue, u64* counts) {
  counts[0] = 0;
  counts[1] = claim(source, 0, out_offsets, depths, queue, counts);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
push_level(const u32* frontier, i64 count, int rows_per_block, const u32* targets, int depth,
           const i64* out_offsets, int* depths, u32* queue, u64* counts) {
  const i64 vertex = listed_vertex(frontier, count, rows_per_block);
  const Row row = row_of(out_offsets, vertex, vertex >= 0);
  const double arcs = balance_rows(row, [=](Row part, int step) {
    double found = 0;
    for (i64 arc = part.begin; arc < part.end; arc += step)
      found += claim(targets[arc], depth, out_offsets, depths, queue, counts);
    return found;
  });
  count_arcs(arcs, counts);
}

// `bits` has a word for every warp of the grid.
extern "C" __global__ void __launch_bounds__(BLOCK)
mark_level(const int* depths, i64 vertices, int depth, u32* bits) {
  const i64 v = grid_thread();
  const u32 word = __ballot_sync(ALL_LANES, v < vertices && depths[v] == depth);
  if (v % WARP == 0) bits[v / WARP] = word;
}

// Chunks are as in spmv.cu. With blocking, a vertex has a row in each block that reaches it, and
// `row_vertices` says whose a row is; a hit in one block spares it the later ones.
extern "C" __global__ void __launch_bounds__(BLOCK)
pull_level(const i64* chunks, const u32* bases, const i64* offsets, const u32* columns,
           const u32* row_vertices, const u32* frontier, int depth, const i64* out_offsets,
           int* depths, u32* queue, u64* counts) {
  const i64 index = chunks[blockIdx.x] + threadIdx.x;
  const bool present = index < chunks[blockIdx.x + 1];
  const u32 vertex = present && row_vertices ? row_vertices[index] : u32(index);
  const u32 base = bases[blockIdx.x];
  const auto search = [=](Row part, int step) {
    for (i64 arc = part.begin; arc < part.end; arc += step) {
      const u32 source = base + (columns[arc] & LOCAL_MASK);
      if (__ldg(frontier + source / WARP) >> source % WARP & 1) return 1.0;
    }
    return 0.0;
  };

  const bool unseen = present && static_cast<volatile int*>(depths)[vertex] < 0;
  const Row row = row_of(offsets, index, unseen);
  // Most rows hit at once, so a thread tries the start of its row before the rest is balanced.
  const i64 middle = min(row.end, row.begin + WARP_ROW);
  const bool early = search(Row{row.begin, middle, 0.0}, 1) > 0;
  const bool late = balance_rows(Row{middle, early ? middle : row.end, 0.0}, search) > 0;
  count_arcs(early || late ? claim(vertex, depth, out_offsets, depths, queue, counts) : 0, counts);
}
