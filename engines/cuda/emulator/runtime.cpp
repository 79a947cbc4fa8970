// Runs a grid one block at a time, each thread a fiber.
//
// A thread runs until it waits, and a warp until all its lanes wait for the block. So threads drift
// as far apart as CUDA allows, and a missing barrier gives a wrong answer in one order or the other.

#include "runtime.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <vector>

#include "fiber.h"
#include "races.h"

#ifdef EMU_SANITIZE
#include <sanitizer/asan_interface.h>
#define FORBID(address, bytes) __asan_poison_memory_region(address, bytes)
#define ALLOW(address, bytes) __asan_unpoison_memory_region(address, bytes)
#else
#define FORBID(address, bytes)
#define ALLOW(address, bytes)
#endif

emu::Dim threadIdx, blockIdx, blockDim, gridDim;

namespace emu {

constexpr u64 MAX_THREADS = 1024, MAX_SHARED = 48 << 10, FENCE = 4096;
constexpr u64 STACK = 256 << 10, GUARD = 64 << 10;
// Not a number as a float, and -1 or the largest value as an integer.
constexpr unsigned char RUBBISH = 0xff;

alignas(128) unsigned char dynamic_shared[MAX_SHARED + FENCE];

namespace {

struct Thread {
  Fiber fiber;
  char* stack;
  u64 value, result;
  Op op;
  u32 mask;
  int source, line;
};

// A bit a lane. A lane that is in none of these has returned, or is running.
struct Warp {
  u32 ready, at_collective, at_barrier;
};

struct Region {
  void* address;
  u64 bytes;

  bool holds(const void* place) const { return u64(place) - u64(address) < bytes; }
};

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
Fiber scheduler;
// The __shared__ variables declared outside any function, and all that this block has met.
std::vector<Region> file_shared, block_shared;
Races races;
bool find_races;
const Kernel* kernel;
u64* arguments;
int barrier_votes, barrier_result;
char message[512];

void suspend() { threads[threadIdx.x].fiber.switch_to(scheduler); }

void thread_main() {
  kernel->run(arguments);
  suspend();
}

void report(u32 thread, int line, const char* cause) {
  std::snprintf(message, sizeof message, "line %d, block %u, thread %u: %s", line, blockIdx.x,
                thread, cause);
}

#define EACH_LANE(lane, mask) \
  for (u32 rest = (mask), lane; rest && (lane = __builtin_ctz(rest), true); rest &= rest - 1)

u64 combine(Op op, u64 total, u64 value, u32 lane) {
  switch (op) {
    case Op::ballot: return total | value << lane;
    case Op::add: return total + value;
    case Op::min: return std::min<long long>(total, value);
    case Op::max: return std::max<long long>(total, value);
    case Op::bit_and: return total & value;
    case Op::bit_or: return total | value;
    case Op::bit_xor: return total ^ value;
    default: return 0;
  }
}

void exchange(Thread* lanes, Op op, u32 mask) {
  if (op == Op::shuffle) {
    EACH_LANE(lane, mask) lanes[lane].result = lanes[lanes[lane].source].value;
  } else if (op == Op::match) {
    EACH_LANE(lane, mask) {
      u64 same = 0;
      EACH_LANE(other, mask) same |= u64(lanes[other].value == lanes[lane].value) << other;
      lanes[lane].result = same;
    }
  } else {
    bool idempotent = op == Op::min || op == Op::max || op == Op::bit_and;
    u64 total = idempotent ? lanes[__builtin_ctz(mask)].value : 0;
    EACH_LANE(lane, mask) total = combine(op, total, lanes[lane].value, lane);
    EACH_LANE(lane, mask) lanes[lane].result = total;
  }
}

void explain_deadlock(u32 first, const Warp& warp) {
  u32 stuck = first + __builtin_ctz(warp.at_collective);
  const Thread& thread = threads[stuck];
  char cause[256];
  EACH_LANE(lane, thread.mask) {
    const Thread& other = threads[first + lane];
    bool waits = warp.at_collective >> lane & 1;
    if (waits && other.mask == thread.mask) continue;
    const char* state = waits                         ? "waits with another mask"
                        : warp.at_barrier >> lane & 1 ? "waits at __syncthreads"
                        : first + lane < blockDim.x   ? "has returned"
                                                      : "does not exist";
    std::snprintf(cause, sizeof cause, "deadlock: mask %08x names lane %u, which %s", thread.mask,
                  lane, state);
    return report(stuck, thread.line, cause);
  }
}

// Called when nothing can run. Says whether a barrier was released.
bool release_barrier(u32 warp_count) {
  int waiting = -1;
  for (u32 w = 0; w < warp_count; w++) {
    if (warps[w].at_collective) return explain_deadlock(32 * w, warps[w]), false;
    if (waiting < 0 && warps[w].at_barrier) waiting = 32 * w + __builtin_ctz(warps[w].at_barrier);
  }
  if (waiting < 0) return false;
  for (u32 t = 0; t < blockDim.x; t++) {
    bool waits = warps[t / 32].at_barrier >> t % 32 & 1;
    if (waits && threads[t].line == threads[waiting].line) continue;
    char cause[128];
    std::snprintf(cause, sizeof cause, "divergent __syncthreads: thread %u %s", t,
                  waits ? "waits at another" : "has returned");
    return report(waiting, threads[waiting].line, cause), false;
  }
  for (u32 w = 0; w < warp_count; w++) warps[w] = {warps[w].at_barrier, 0, 0};
  races.barrier();
  barrier_result = barrier_votes;
  barrier_votes = 0;
  return true;
}

void run_block(bool reverse) {
  u32 warp_count = (blockDim.x + 31) / 32;
  std::fill_n(warps, warp_count, Warp{});
  barrier_votes = 0;
  for (u32 t = 0; t < blockDim.x; t++) {
    // Staggered, or the tops of all stacks would share one cache set.
    threads[t].fiber.prepare(threads[t].stack, STACK - t % 32 * 384, thread_main);
    warps[t / 32].ready |= 1u << t % 32;
  }
  do {
    for (u32 turn = 0; turn < warp_count; turn++) {
      u32 w = reverse ? warp_count - 1 - turn : turn;
      while (u32 ready = warps[w].ready) {
        u32 lane = reverse ? 31 - __builtin_clz(ready) : __builtin_ctz(ready);
        warps[w].ready ^= 1u << lane;
        threadIdx.x = 32 * w + lane;
        scheduler.switch_to(threads[threadIdx.x].fiber);
        if (*message) return;
      }
    }
  } while (release_barrier(warp_count));
}

bool is_shared(const void* address) {
  return std::any_of(block_shared.begin(), block_shared.end(),
                     [=](Region region) { return region.holds(address); });
}

bool allocate_stacks(u32 count) {
  for (u32 t = 0; t < count; t++) {
    if (threads[t].stack) continue;
    void* memory = mmap(nullptr, GUARD + STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return false;
    char* stack = static_cast<char*>(memory) + GUARD;
    if (mprotect(stack, STACK, PROT_READ | PROT_WRITE)) return false;
    threads[t].stack = stack;
  }
  return true;
}

}  // namespace

void fault(int line, const char* format, ...) {
  char cause[256];
  va_list values;
  va_start(values, format);
  std::vsnprintf(cause, sizeof cause, format, values);
  va_end(values);
  report(threadIdx.x, line, cause);
  suspend();
}

u64 warp_collective(Op op, u32 mask, u64 value, int source, int line) {
  u32 own = threadIdx.x % 32;
  if (!(mask >> own & 1)) fault(line, "mask %08x leaves out the lane that calls", mask);
  if (op == Op::shuffle && !(mask >> source & 1))
    fault(line, "a shuffle reads lane %d, which mask %08x leaves out", source, mask);
  Warp& warp = warps[threadIdx.x / 32];
  Thread* lanes = threads + (threadIdx.x - own);
  Thread& self = lanes[own];
  self.op = op, self.mask = mask, self.value = value, self.source = source, self.line = line;
  warp.at_collective |= 1u << own;

  bool complete = (warp.at_collective & mask) == mask;
  if (complete) EACH_LANE(lane, mask) complete &= lanes[lane].mask == mask;
  if (complete) {
    EACH_LANE(lane, mask) {
      if (lanes[lane].op != op || (op != Op::sync && lanes[lane].line != line))
        fault(line, "divergent collective: lane %u is at another, on line %d", lane,
              lanes[lane].line);
    }
    exchange(lanes, op, mask);
    if (op == Op::sync && find_races) races.sync_warp(mask);
    warp.at_collective &= ~mask;
    warp.ready |= mask;
  }
  suspend();
  return self.result;
}

int block_barrier(bool predicate, int line) {
  threads[threadIdx.x].line = line;
  warps[threadIdx.x / 32].at_barrier |= 1u << threadIdx.x % 32;
  barrier_votes += predicate;
  suspend();
  return barrier_result;
}

Shared::Shared(const volatile void* address, u64 bytes) {
  Region region = {const_cast<void*>(address), bytes};
  if (!kernel) {
    file_shared.push_back(region);
    return;
  }
  if (is_shared(region.address)) return;
  block_shared.push_back(region);
  std::memset(region.address, RUBBISH, bytes);
}

void access(const void* address, Use use, const void* code) {
  if (!kernel || Region{threads[threadIdx.x].stack, STACK}.holds(address)) return;
  bool shared = is_shared(address);
  const Access* earlier = races.note(address, shared, use, code);
  if (!earlier) return;
  Dl_info library;
  dladdr(code, &library);
  // One before the return address is still in the call.
  auto offset = [&](const void* place) { return u64(place) - u64(library.dli_fbase) - 1; };
  const char* uses[] = {"read", "write", "atomic"};
  std::snprintf(message, sizeof message,
                "race on %s memory: %s at @%llx by block %u, thread %u; %s at @%llx by block %u, "
                "thread %u",
                shared ? "shared" : "global", uses[int(earlier->use)], offset(earlier->code),
                earlier->block, earlier->thread, uses[int(use)], offset(code), blockIdx.x,
                threadIdx.x);
  suspend();
}

// The calls that g++ puts before every access under -fsanitize=thread.
#define CALLER __builtin_return_address(0)
#define HOOKS(bytes)                                                                           \
  void __tsan_read##bytes(void* at) { access(at, Use::read, CALLER); }                         \
  void __tsan_write##bytes(void* at) { access(at, Use::write, CALLER); }                       \
  void __tsan_volatile_read##bytes(void*) {}                                                   \
  void __tsan_volatile_write##bytes(void* at) { access(at, Use::atomic, CALLER); }
extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_init() {}
void __tsan_read_range(char* at, u64 bytes) {
  for (u64 i = 0; i < bytes; i++) access(at + i, Use::read, CALLER);
}
void __tsan_write_range(char* at, u64 bytes) {
  for (u64 i = 0; i < bytes; i++) access(at + i, Use::write, CALLER);
}
}

extern "C" const char* emu_launch(const Kernel* to_run, const Launch* launch, u64* values) {
  if (launch->block > to_run->max_threads) return "more threads than __launch_bounds__ allows";
  if (!allocate_stacks(launch->block)) return "no memory for the threads' stacks";
  kernel = to_run;
  arguments = values;
  gridDim = {u32(launch->grid), 1, 1};
  blockDim = {u32(launch->block), 1, 1};
  *message = 0;
  find_races = launch->find_races;

  unsigned char* fence = dynamic_shared + launch->shared_bytes;
  std::memset(fence, RUBBISH, FENCE);
  FORBID(fence, sizeof dynamic_shared - launch->shared_bytes);
  for (u32 turn = 0; turn < gridDim.x && !*message; turn++) {
    blockIdx.x = launch->reverse ? gridDim.x - 1 - turn : turn;
    block_shared = file_shared;
    block_shared.push_back({dynamic_shared, launch->shared_bytes});
    for (Region region : block_shared) std::memset(region.address, RUBBISH, region.bytes);
    run_block(launch->reverse);
  }
  kernel = nullptr;
  races.forget();
  ALLOW(dynamic_shared, sizeof dynamic_shared);
  if (*message) return message;
  if (std::count(fence, fence + FENCE, RUBBISH) != FENCE)
    return "a write past the end of dynamic shared memory";
  return nullptr;
}

}  // namespace emu
