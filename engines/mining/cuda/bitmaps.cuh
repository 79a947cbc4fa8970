// Sets of places in a neighbourhood, as bitmaps. A set is a function from k to its k-th word, so
// an intersection is never stored. Only the places from `start` up to `end` count.

__device__ inline bool has_bit(const unsigned* bitmap, int place) {
    return bitmap[place >> 5] >> (place & 31) & 1;
}

// The bits of word k from `start` up to `end`. The word must begin before `end`.
__device__ inline unsigned window(int k, int start, int end) {
    return ALL << max(start - 32 * k, 0) & ALL >> max(32 * k + 32 - end, 0);
}

template <class Set>
__device__ inline int count_places(Set set, int start, int end) {
    int found = 0;
    for (int k = start >> 5; 32 * k < end; ++k) found += __popc(set(k) & window(k, start, end));
    return found;
}

// The first place in the set, or `end`.
template <class Set>
__device__ inline int first_place(Set set, int start, int end) {
    for (int k = start >> 5; 32 * k < end; ++k)
        if (const unsigned bits = set(k) & window(k, start, end)) return 32 * k + __ffs(bits) - 1;
    return end;
}

// One thread adds to the count of every place in the set.
template <class Set>
__device__ inline void add_to_places(Set set, int start, int end, u64* counts, u64 amount) {
    for (int k = start >> 5; amount && 32 * k < end; ++k)
        for (unsigned bits = set(k) & window(k, start, end); bits; bits &= bits - 1)
            atomicAdd(counts + 32 * k + __ffs(bits) - 1, amount);
}
