// Finds two accesses to one address, not both reads and not both atomic, with no barrier between.
//
// Only __syncthreads and __syncwarp order accesses. A volatile read is taken to race on purpose.
// An address remembers two threads for each kind of access, so a race may be missed.
#pragma once

#include <unordered_map>

#include "runtime.h"

namespace emu {

struct Access {
  const void* code;
  u64 time;
  u32 block, thread;
  Use use;
};

class Races {
 public:
  void forget() { history = {}; }

  void barrier() { last_barrier = ++clock; }

  void sync_warp(u32 mask) {
    ++clock;
    for (u32 lane = 0; lane < 32; lane++)
      for (u32 other = 0; mask >> lane & 1 && other < 32; other++)
        if (mask >> other & 1) last_sync[(threadIdx.x & ~31u) + lane][other] = clock;
  }

  // Notes an access by the running thread, and gives an earlier one that races with it, if any.
  const Access* note(const void* address, bool shared, Use use, const void* code) {
    auto& kinds = history[address].kinds;
    for (auto& kind : kinds)
      for (const Access& earlier : kind)
        if (earlier.code && (earlier.use != use || use == Use::write) && !ordered(earlier, shared))
          return &earlier;
    Access* latest = kinds[int(use)];
    if (latest->thread != threadIdx.x || latest->block != blockIdx.x) latest[1] = latest[0];
    *latest = {code, clock, blockIdx.x, threadIdx.x, use};
    return nullptr;
  }

 private:
  bool ordered(const Access& earlier, bool shared) const {
    if (earlier.block != blockIdx.x) return shared;  // Another block had its own shared memory.
    if (earlier.thread == threadIdx.x || earlier.time < last_barrier) return true;
    return earlier.thread / 32 == threadIdx.x / 32 &&
           earlier.time < last_sync[threadIdx.x][earlier.thread % 32];
  }

  struct Cell {
    Access kinds[3][2];
  };
  std::unordered_map<const void*, Cell> history;
  u64 clock = 0, last_barrier = 0, last_sync[1024][32] = {};
};

}  // namespace emu
