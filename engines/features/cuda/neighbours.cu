// Means and maxima over each vertex's neighbours, and the count of its mutual ones.
// A block of values has a row of `width` for each vertex. NaN is a missing value.

struct Totals {
  double sum;
  u32 count;
  // NaN until there is a value.
  Value greatest;

  __device__ void add(double more, u32 values, Value best) {
    sum += more;
    count += values;
    if (best > greatest || greatest != greatest) greatest = best;
  }
};

// Arcs are added in their order, as on the CPU, so a row of one segment gets the same digits.
__device__ inline Totals over_arcs(Span arcs, const u32* targets, int width, int column,
                                   const Value* to_mean, const Value* to_max, Value missing) {
  Totals totals = {0.0, 0, missing};
  for (i64 arc = arcs.begin; arc < arcs.end; arc++) {
    const i64 at = i64(targets[arc]) * width + column;
    const Value value = to_mean[at];
    const bool is_set = value == value;
    totals.add(is_set ? value : 0.0, is_set, to_max[at]);
  }
  return totals;
}

extern "C" __global__ void __launch_bounds__(BLOCK) aggregate_segments(
    const i64* begins, const i64* ends, i64 segments, const u32* targets, int width,
    const Value* to_mean, const Value* to_max, Value missing,
    double* part_sums, u32* part_counts, Value* part_maxima) {
  const i64 at = grid_thread(), segment = at / width;
  if (segment >= segments) return;
  const Span arcs = {begins[segment], ends[segment]};
  const Totals totals = over_arcs(arcs, targets, width, at % width, to_mean, to_max, missing);
  part_sums[at] = totals.sum;
  part_counts[at] = totals.count;
  part_maxima[at] = totals.greatest;
}

extern "C" __global__ void __launch_bounds__(BLOCK) aggregate_rows(
    const i64* offsets, i64 vertices, const i64* begins, i64 segments, const u32* targets,
    int width, const Value* to_mean, const Value* to_max, Value missing,
    const double* part_sums, const u32* part_counts, const Value* part_maxima,
    Value* means, Value* maxima) {
  const i64 at = grid_thread(), vertex = at / width;
  if (vertex >= vertices) return;
  const int column = at % width;
  const Span arcs = {offsets[vertex], offsets[vertex + 1]};
  Totals totals = {0.0, 0, missing};
  if (arcs.end - arcs.begin <= SEGMENT) {
    totals = over_arcs(arcs, targets, width, column, to_mean, to_max, missing);
  } else {
    const Span own = segments_of(arcs, begins, segments);
    for (i64 part = own.begin * width + column; part < own.end * width; part += width)
      totals.add(part_sums[part], part_counts[part], part_maxima[part]);
  }
  means[at] = totals.count ? Value(totals.sum / totals.count) : missing;
  maxima[at] = totals.greatest;
}

// Each arc looks for its reverse, so the graph need not be transposed.
extern "C" __global__ void __launch_bounds__(BLOCK) count_mutual(
    const i64* offsets, i64 vertices, const u32* targets, i64 arcs, u32* counts) {
  const i64 arc = grid_thread();
  if (arc >= arcs) return;
  const u32 source = lower_bound(offsets, 0, vertices + 1, arc + 1) - 1;
  const i64 target = targets[arc], end = offsets[target + 1];
  const i64 back = lower_bound(targets, offsets[target], end, source);
  if (back < end && targets[back] == source) atomicAdd(&counts[source], 1u);
}
