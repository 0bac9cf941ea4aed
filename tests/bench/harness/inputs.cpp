#include "tests/bench/harness/inputs.hpp"

namespace penstock::bench {

Block allocate(const Context& context, MemoryKind kind, std::size_t bytes) {
  return std::make_shared<Arena>(context.device, kind, std::make_shared<Budget>())->take(bytes);
}

Inputs::Inputs(const Context& context, MemoryKind kind, std::size_t count, std::size_t bytes,
               const Fill& fill)
    : count_(count),
      bytes_(bytes),
      on_device_(kind == MemoryKind::device),
      block_(allocate(context, kind, count * stride())) {
  std::vector<std::byte> staging(on_device_ ? bytes : 0);
  for (std::size_t index = 0; index < count; ++index) {
    std::byte* memory = block_.data() + index * stride();
    fill(index, on_device_ ? std::span(staging) : std::span(memory, bytes));
    if (on_device_) context.device->write(memory, staging);
  }
}

}  // namespace penstock::bench
