// Set operations on sorted lists, which the 32 lanes of a warp do together.
// Every lane passes the same arguments and gets the same result.

typedef unsigned long long u64;
typedef long long i64;

constexpr unsigned ALL = 0xffffffffu;

struct List {
    const unsigned* items;
    int size;
};

// A sum modulo 2^128.
struct Int128 {
    u64 low, high;

    __device__ void add(Int128 other) {
        low += other.low;
        high += other.high + (low < other.low);
    }

    // The two words of `sum` are right once every thread has added.
    __device__ void add_to(u64* sum) const {
        if (!(low | high)) return;
        const u64 before = atomicAdd(sum, low);
        if (const u64 carried = high + (before + low < low)) atomicAdd(sum + 1, carried);
    }

    __device__ Int128 times(i64 factor) const {
        const u64 word = factor;
        return {low * word, __umul64hi(low, word) + high * word - (factor < 0 ? low : 0)};
    }
};

__device__ inline int lane() { return threadIdx.x & 31; }

__device__ inline i64 warp() { return ((i64)blockIdx.x * blockDim.x + threadIdx.x) >> 5; }

__device__ inline List span(const unsigned* targets, i64 start, i64 end) {
    return {targets + start, (int)(end - start)};
}

// The first position whose item is at least `value`.
template <class T>
__device__ inline int lower_bound(const T* items, int size, T value) {
    int start = 0;
    while (size > 0) {
        const int half = size >> 1;
        const bool right = items[start + half] < value;
        start += right ? half + 1 : 0;
        size = right ? size - half - 1 : half;
    }
    return start;
}

__device__ inline bool has(List list, unsigned value) {
    const int place = lower_bound(list.items, list.size, value);
    return place < list.size && list.items[place] == value;
}

__device__ inline List above(List list, unsigned bound) {
    const int place = lower_bound(list.items, list.size, bound + 1);
    return {list.items + place, list.size - place};
}

__device__ inline List below(List list, unsigned bound) {
    return {list.items, lower_bound(list.items, list.size, bound)};
}

// How many lanes before this one voted.
__device__ inline int rank_in(unsigned votes) { return __popc(votes & ((1u << lane()) - 1)); }

// The number of items that pass. They are also written to `kept`, in order, unless it is null.
template <class Test>
__device__ inline int select(List list, Test passes, unsigned* kept) {
    int found = 0;
    if (kept) __syncwarp();  // a slow lane may still be reading what `kept` held
    for (int first = 0; first < list.size; first += 32) {
        const int place = first + lane();
        const unsigned item = place < list.size ? list.items[place] : 0;
        const bool keep = place < list.size && passes(item);
        const unsigned votes = __ballot_sync(ALL, keep);
        if (kept && keep) kept[found + rank_in(votes)] = item;
        found += __popc(votes);
    }
    if (kept) __syncwarp();
    return found;
}

// The same for an intersection: lanes take items of the shorter list and search the longer.
template <class Test>
__device__ inline int intersect(List a, List b, Test passes, unsigned* kept) {
    const List shorter = a.size < b.size ? a : b, longer = a.size < b.size ? b : a;
    return select(shorter, [&](unsigned item) { return has(longer, item) && passes(item); }, kept);
}

// Reserve `count` numbers from a counter, and return the first.
__device__ inline u64 reserve(u64* counter, unsigned count) {
    u64 first = 0;
    if (lane() == 0) first = atomicAdd(counter, (u64)count);
    return __shfl_sync(ALL, first, 0);
}

__device__ inline u64 warp_sum(u64 value) {
    for (int step = 16; step; step >>= 1) value += __shfl_xor_sync(ALL, value, step);
    return value;
}

// Whether a second vertex is in the piece of a root's search. With no `pieces`, roots are whole.
__device__ inline bool in_piece(const unsigned* pieces, int place, unsigned second) {
    return !pieces || second % pieces[2 * (i64)place + 1] == pieces[2 * (i64)place];
}

// Add to a vertex's count. It returns true, so that it can end a chain of tests.
__device__ inline bool add_count(u64* count, u64 amount) {
    atomicAdd(count, amount);
    return true;
}

__device__ inline void add_count_once(u64* count, u64 amount) {
    if (lane() == 0 && amount) add_count(count, amount);
}
