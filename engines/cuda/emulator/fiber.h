// A stack of its own for each CUDA thread, and the switch between two of them.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__x86_64__) && defined(__ELF__) && !defined(EMU_PORTABLE)

// swapcontext makes a system call for the signal mask. This saves only what a callee must.
extern "C" void emu_switch(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl emu_switch
  .hidden emu_switch
  .type emu_switch, @function
emu_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

struct Fiber {
  void* top;

  void prepare(char* stack, std::size_t bytes, void (*entry)()) {
    void** end = reinterpret_cast<void**>(std::uintptr_t(stack + bytes) & ~std::uintptr_t(15));
    end[-1] = nullptr;  // Where a backtrace stops.
    end[-2] = reinterpret_cast<void*>(entry);
    top = end - 8;  // Below the six registers that the first switch pops.
  }

  void switch_to(Fiber& next) { emu_switch(&top, next.top); }
};

#else

#include <ucontext.h>

struct Fiber {
  ucontext_t context;

  void prepare(char* stack, std::size_t bytes, void (*entry)()) {
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = bytes;
    context.uc_link = nullptr;
    makecontext(&context, entry, 0);
  }

  void switch_to(Fiber& next) { swapcontext(&context, &next.context); }
};

#endif
