// What the scheduler offers to kernels and to the host. No system header: kernels have none.
#pragma once

namespace emu {

using u32 = unsigned;
using u64 = unsigned long long;

struct Dim {
  u32 x, y, z;
};

struct Kernel {
  void (*run)(u64* arguments);
  u64 max_threads;
};

struct Launch {
  u64 grid, block, shared_bytes, reverse, find_races;
};

enum class Op { sync, shuffle, ballot, match, add, min, max, bit_and, bit_or, bit_xor };

// Waits for the lanes of `mask`. A shuffle gives the value of lane `source`.
u64 warp_collective(Op op, u32 mask, u64 value, int source, int line);

// Waits for the whole block, and counts the threads whose predicate holds.
int block_barrier(bool predicate, int line);

enum class Use { read, write, atomic };

// Looks for a race between this access, made at `code`, and the earlier ones.
void access(const void* address, Use use, const void* code);

// Ends the launch.
void fault(int line, const char* format, ...);

// Declared beside each __shared__ variable, so that every block finds rubbish in it.
struct Shared {
  Shared(const volatile void* address, u64 bytes);
};

extern unsigned char dynamic_shared[];

}  // namespace emu

extern emu::Dim threadIdx, blockIdx, blockDim, gridDim;

// Gives null, or what went wrong. Each argument takes 8 bytes.
extern "C" const char* emu_launch(const emu::Kernel*, const emu::Launch*, emu::u64* arguments);
