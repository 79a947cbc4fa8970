// Minimum-image support, a thread per vertex. `possible` and `proven` hold a bit for each role
// (pattern vertex) that a graph vertex may play and is known to play.

constexpr int MAX_VERTICES = 7;

__device__ inline i64 thread() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void init_domains(i64 vertices, const i64* offsets, const int* labels,
                                        int size, const int* wanted, const int* neighbours,
                                        unsigned* possible, unsigned* proven) {
    const i64 vertex = thread();
    if (vertex >= vertices) return;
    const i64 degree = offsets[vertex + 1] - offsets[vertex];
    unsigned roles = 0;
    for (int role = 0; role < size; ++role)
        roles |= (labels[vertex] == wanted[role] && degree >= __popc(neighbours[role])) << role;
    possible[vertex] = roles;
    proven[vertex] = 0;
}

// Prune the roles whose neighbours a vertex cannot supply. Bits only ever clear, so reading a
// neighbour's before or after its own update is equally sound.
extern "C" __global__ void filter_domains(i64 vertices, const i64* offsets, const unsigned* targets,
                                          int size, const int* neighbours,
                                          volatile unsigned* possible) {
    const i64 vertex = thread();
    if (vertex >= vertices || !possible[vertex]) return;
    unsigned offered = 0, roles = possible[vertex];
    for (i64 arc = offsets[vertex]; arc < offsets[vertex + 1]; ++arc)
        offered |= possible[targets[arc]];
    for (int role = 0; role < size; ++role)
        if (neighbours[role] & ~offered) roles &= ~(1u << role);
    possible[vertex] = roles;
}

// Settle the role `order[0]` for every vertex, by a depth-first search for one embedding.
extern "C" __global__ void find_witnesses(i64 vertices, const i64* offsets, const unsigned* targets,
                                          int size, const int* neighbours, const int* orbits,
                                          const int* order, volatile unsigned* possible, unsigned* proven) {
    const i64 root = thread();
    if (root >= vertices || !(possible[root] >> order[0] & 1)) return;
    if (atomicOr(proven + root, 0u) >> order[0] & 1) return;
    unsigned image[MAX_VERTICES], anchors[MAX_VERTICES];
    i64 places[MAX_VERTICES];
    image[0] = root;
    int level = 1;
    for (bool entering = true; 0 < level && level < size; level += entering ? 1 : -1) {
        const int role = order[level];
        if (entering) {
            // Ranks ascend with degree, so the least vertex has the shortest row.
            anchors[level] = ALL;
            for (int i = 0; i < level; ++i)
                if (neighbours[role] >> order[i] & 1) anchors[level] = min(anchors[level], image[i]);
            places[level] = offsets[anchors[level] + 1];
        }
        entering = false;
        while (!entering && places[level] > offsets[anchors[level]]) {
            const unsigned vertex = image[level] = targets[--places[level]];
            entering = possible[vertex] >> role & 1;
            for (int i = 0; i < level && entering; ++i) {
                const bool unchecked = image[i] != anchors[level] && neighbours[role] >> order[i] & 1;
                entering = image[i] != vertex &&
                           (!unchecked || has(span(targets, offsets[vertex], offsets[vertex + 1]), image[i]));
            }
        }
    }
    if (level == 0) possible[root] = possible[root] & ~orbits[order[0]];
    for (int i = 0; i < level; ++i) atomicOr(proven + image[i], (unsigned)orbits[order[i]]);
}

extern "C" __global__ void count_domains(i64 vertices, int size, const unsigned* possible,
                                         unsigned* counts) {
    const unsigned roles = thread() < vertices ? possible[thread()] : 0;
    for (int role = 0; role < size; ++role) {
        const unsigned votes = __ballot_sync(ALL, roles >> role & 1);
        if (lane() == 0 && votes) atomicAdd(counts + role, (unsigned)__popc(votes));
    }
}
