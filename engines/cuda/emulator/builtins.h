// CUDA's keywords and built-in functions, for a host compiler.
//
// Only CUDA's own overloads exist. __activemask is left out: its value depends on the scheduler.
#pragma once

#include "runtime.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Other threads do write through these pointers while this one waits.
#define __restrict__

#define EMU_LINE int line = __builtin_LINE()

constexpr int warpSize = 32;

namespace emu {

template <class To, class From>
To bits(From value) {
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

// A lane whose source is outside its segment of `width` lanes keeps its own value.
template <class T>
T shuffle(u32 mask, T value, int source, int width, int line) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  if (width < 1 || width > 32 || width & (width - 1)) fault(line, "a shuffle of width %d", width);
  int own = threadIdx.x % 32;
  if ((source & -width) != (own & -width)) source = own;
  return bits<T>(warp_collective(Op::shuffle, mask, bits<u64>(value), source, line));
}

template <class T> struct Plain { using type = T; };
template <class T> struct Plain<const T*> { using type = T*; };
template <class T> struct Plain<volatile T*> { using type = T*; };
template <class T> struct Plain<const volatile T*> { using type = T*; };
template <class... T> struct List {};

// Holds the types that were read from the source against those that the compiler sees.
template <class... Read, class... Declared>
void call(List<Read...>, void (*kernel)(Declared...), Read... values) {
  static_assert(__is_same(List<Read...>, List<typename Plain<Declared>::type...>),
                "the kernel's signature was misread");
  kernel(values...);
}

}  // namespace emu

inline void __syncthreads(EMU_LINE) { emu::block_barrier(false, line); }
inline int __syncthreads_count(int vote, EMU_LINE) { return emu::block_barrier(vote, line); }
inline int __syncthreads_or(int vote, EMU_LINE) { return emu::block_barrier(vote, line) > 0; }
inline int __syncthreads_and(int vote, EMU_LINE) { return !emu::block_barrier(!vote, line); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap(EMU_LINE) { emu::fault(line, "__trap"); }

inline void __syncwarp(unsigned mask = ~0u, EMU_LINE) {
  emu::warp_collective(emu::Op::sync, mask, 0, 0, line);
}
inline unsigned __ballot_sync(unsigned mask, int vote, EMU_LINE) {
  return emu::warp_collective(emu::Op::ballot, mask, vote != 0, 0, line);
}
inline int __any_sync(unsigned mask, int vote, EMU_LINE) {
  return __ballot_sync(mask, vote, line) != 0;
}
inline int __all_sync(unsigned mask, int vote, EMU_LINE) {
  return __ballot_sync(mask, vote, line) == mask;
}
template <class T>
unsigned __match_any_sync(unsigned mask, T value, EMU_LINE) {
  return emu::warp_collective(emu::Op::match, mask, emu::bits<emu::u64>(value), 0, line);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, EMU_LINE) {
  return emu::shuffle(mask, value, (threadIdx.x % 32 & -width) | (source & (width - 1)), width, line);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, EMU_LINE) {
  return emu::shuffle(mask, value, threadIdx.x % 32 - delta % 32, width, line);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, EMU_LINE) {
  return emu::shuffle(mask, value, threadIdx.x % 32 + delta % 32, width, line);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes, int width = 32, EMU_LINE) {
  // Unlike the others, a butterfly may read from an earlier segment.
  unsigned own = threadIdx.x % 32, source = (own ^ lanes) % 32;
  return emu::shuffle(mask, value, source, source < own ? 32 : width, line);
}

#define EMU_REDUCE(name, op, T)                                     \
  inline T __reduce_##name##_sync(unsigned mask, T value, EMU_LINE) { \
    return emu::warp_collective(emu::Op::op, mask, value, 0, line); \
  }
EMU_REDUCE(add, add, int) EMU_REDUCE(add, add, unsigned)
EMU_REDUCE(min, min, int) EMU_REDUCE(min, min, unsigned)
EMU_REDUCE(max, max, int) EMU_REDUCE(max, max, unsigned)
EMU_REDUCE(and, bit_and, unsigned) EMU_REDUCE(or, bit_or, unsigned) EMU_REDUCE(xor, bit_xor, unsigned)

#ifdef __SANITIZE_THREAD__
#define EMU_INDIVISIBLE __attribute__((no_sanitize_thread, noipa)) inline
#define EMU_NOTE(at) emu::access(at, emu::Use::atomic, __builtin_return_address(0))
#else
#define EMU_INDIVISIBLE inline
#define EMU_NOTE(at)
#endif

// No fiber is ever interrupted, so a plain update is atomic.
#define EMU_UPDATE(T, updated) { EMU_NOTE(at); T old = *at; *at = (updated); return old; }
#define EMU_ATOMIC(name, T, updated) \
  EMU_INDIVISIBLE T atomic##name(T* at, T value) EMU_UPDATE(T, updated)
#define EMU_INTEGER_ATOMICS(T)                  \
  EMU_ATOMIC(Add, T, old + value)               \
  EMU_ATOMIC(Exch, T, value)                    \
  EMU_ATOMIC(Min, T, value < old ? value : old) \
  EMU_ATOMIC(Max, T, value > old ? value : old) \
  EMU_ATOMIC(And, T, old & value)               \
  EMU_ATOMIC(Or, T, old | value)                \
  EMU_ATOMIC(Xor, T, old ^ value)               \
  EMU_INDIVISIBLE T atomicCAS(T* at, T expected, T value) \
      EMU_UPDATE(T, old == expected ? value : old)
EMU_INTEGER_ATOMICS(int) EMU_INTEGER_ATOMICS(unsigned) EMU_INTEGER_ATOMICS(unsigned long long)
EMU_ATOMIC(Sub, int, old - value) EMU_ATOMIC(Sub, unsigned, old - value)
EMU_ATOMIC(Add, float, old + value) EMU_ATOMIC(Add, double, old + value)
EMU_ATOMIC(Exch, float, value)
EMU_ATOMIC(Min, long long, value < old ? value : old)
EMU_ATOMIC(Max, long long, value > old ? value : old)

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcs(const T* at) { return *at; }
template <class T> T __ldcg(const T* at) { return *at; }
template <class T> void __stcs(T* at, typename emu::Plain<T>::type value) { *at = value; }

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __popcll(unsigned long long word) { return __builtin_popcountll(word); }
inline int __ffs(int word) { return __builtin_ffs(word); }
inline int __ffsll(long long word) { return __builtin_ffsll(word); }
inline int __clz(int word) { return word ? __builtin_clz(word) : 32; }
inline int __clzll(long long word) { return word ? __builtin_clzll(word) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return emu::u64(a) * b >> 32; }
inline emu::u64 __umul64hi(emu::u64 a, emu::u64 b) { return (unsigned __int128)a * b >> 64; }
inline float fabsf(float value) { return __builtin_fabsf(value); }
inline double fabs(double value) { return __builtin_fabs(value); }

template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return a > b ? a : b; }
