// Runs one launch under AddressSanitizer, which has to own its process.
//
//   sanitized LIBRARY KERNEL < launch > buffers
//
// In, as 8-byte words: the Launch; the number of buffers, then each one's size and bytes; the number
// of arguments, then each one's buffer (counted from 1; 0 for none) and its offset or value.
// Out: the buffers' bytes. A fault goes to standard error.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "runtime.h"

using emu::u64;

static void fail(const char* cause) {
  std::fprintf(stderr, "%s\n", cause);
  std::_Exit(1);
}

static void receive(void* into, u64 bytes) {
  if (std::fread(into, 1, bytes, stdin) != bytes) fail("the launch was cut short");
}

static u64 word() {
  u64 value;
  receive(&value, sizeof value);
  return value;
}

int main(int, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  void* kernel = library ? dlsym(library, argv[2]) : nullptr;
  if (!kernel) fail(dlerror());

  emu::Launch launch;
  receive(&launch, sizeof launch);
  std::vector<std::vector<char>> buffers(word());
  for (auto& buffer : buffers) {
    buffer.resize(word());
    receive(buffer.data(), buffer.size());
  }
  std::vector<u64> arguments(word());
  for (u64& argument : arguments) {
    u64 buffer = word();
    argument = word() + (buffer ? u64(buffers[buffer - 1].data()) : 0);
  }

  const char* fault = emu_launch(static_cast<emu::Kernel*>(kernel), &launch, arguments.data());
  if (fault) fail(fault);
  for (auto& buffer : buffers) std::fwrite(buffer.data(), 1, buffer.size(), stdout);
}
