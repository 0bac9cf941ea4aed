#pragma once

#include <cstddef>
#include <cstdint>

#include "pipeline/api/registry.hpp"

#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 0
#error "nvcc 12.0 silently drops designated initialisers, which declare a type; use 12.1 or later"
#endif

namespace penstock {

/// What a shared library and the service must agree on before one calls the other.
struct PluginVersion {
  /// Rises with each change to these headers that a compiled plugin would notice.
  std::uint32_t interface = 6;
  /// Differs under another standard library, or under its debug mode.
  std::uint32_t layout = sizeof(Registry) + sizeof(StageType) + sizeof(Param) + sizeof(Setting) +
                         sizeof(SourceInfo) + sizeof(StageInfo) + sizeof(Shape) + sizeof(Item) +
                         sizeof(Work);

  bool operator==(const PluginVersion&) const = default;
};

}  // namespace penstock

/// Starts the function that adds a library's types, which runs once, at start-up:
/// `PENSTOCK_PLUGIN(registry) { registry.add(...); }`
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a parameter's name.
#define PENSTOCK_PLUGIN(registry)                                                                \
  extern "C" [[gnu::visibility("default")]] const penstock::PluginVersion penstock_version = {}; \
  extern "C" [[gnu::visibility("default")]] void penstock_add_types(penstock::Registry& registry)
// NOLINTEND(bugprone-macro-parentheses)
