// A root's neighbourhood as a bit matrix in shared memory, which the threads of a block fill together.

struct Neighbourhood {
    u64 *task, *taken;  // the block's task, and how many of its second vertices warps have taken
    u64* counts;        // what each member's count gains
    unsigned *members, *matrix;
    unsigned short* picked;  // this warp's list of places
    int size, words;

    // There is room for `width` members, and the matrix has a further row for each label.
    __device__ Neighbourhood(u64* memory, int width, bool per_vertex) {
        task = memory, taken = memory + 1, counts = memory + 2;
        members = (unsigned*)(counts + (per_vertex ? width : 0));
        picked = (unsigned short*)(members + width) + (threadIdx.x >> 5) * width;
        matrix = members + width + (blockDim.x >> 5) * width / 2;
    }

    __device__ i64 next_task(u64* counter) {
        __syncthreads();
        if (threadIdx.x == 0) *task = atomicAdd(counter, 1ull), *taken = 0;
        __syncthreads();
        return *task;
    }

    __device__ unsigned* row(int place) const { return matrix + place * words; }

    __device__ void set_bit(int place, int other) const {
        atomicOr(row(place) + (other >> 5), 1u << (other & 31));
    }

    __device__ void load(List neighbours, int labels, bool per_vertex) {
        // With an odd length, the same word of different rows lies in different banks.
        size = neighbours.size, words = (size + 31) >> 5 | 1;
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
            members[i] = neighbours.items[i];
            if (per_vertex) counts[i] = 0;
        }
        for (int i = threadIdx.x; i < (size + labels) * words; i += blockDim.x) matrix[i] = 0;
        __syncthreads();
    }

    // Fill the row for the label with this number.
    __device__ const unsigned* mark_label(int number, const int* labels, int label) const {
        for (int i = threadIdx.x; i < size; i += blockDim.x)
            if (labels[members[i]] == label) set_bit(size + number, i);
        return row(size + number);
    }

    // A warp takes a member, and its lanes look its higher neighbours up among the later members.
    __device__ void link(const i64* offsets, const i64* split, const unsigned* targets, bool mirrored) const {
        for (int i = threadIdx.x >> 5; i < size - 1; i += blockDim.x >> 5) {
            const List higher = span(targets, split[members[i]], offsets[members[i] + 1]);
            for (int j = lane(); j < higher.size && higher.items[j] <= members[size - 1]; j += 32) {
                const unsigned item = higher.items[j];
                const int other = i + 1 + lower_bound(members + i + 1, size - i - 1, item);
                if (members[other] != item) continue;
                set_bit(i, other);
                if (mirrored) set_bit(other, i);
            }
        }
        __syncthreads();
    }

    // The warp lists a set's places in `picked`, so that every lane can take one.
    template <class Set>
    __device__ int pick(Set set, int start, int end) const {
        int found = 0;
        __syncwarp();
        for (int k = start >> 5; 32 * k < end; ++k) {
            const unsigned bits = set(k) & window(k, start, end);
            if (bits >> lane() & 1) picked[found + rank_in(bits)] = 32 * k + lane();
            found += __popc(bits);
        }
        __syncwarp();
        return found;
    }

    // The warp adds the sum of its lanes' amounts to the count of every place in a set.
    template <class Set>
    __device__ void add_together(Set set, int start, int end, u64 own) const {
        const u64 amount = warp_sum(own);
        for (int i = start + lane(); amount && i < end; i += 32)
            if (set(i >> 5) >> (i & 31) & 1) atomicAdd(counts + i, amount);
    }

    __device__ void flush(u64* vertex_counts) const {
        __syncthreads();
        for (int i = threadIdx.x; i < size; i += blockDim.x)
            if (counts[i]) atomicAdd(vertex_counts + members[i], counts[i]);
    }
};
