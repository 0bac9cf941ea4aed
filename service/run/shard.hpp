#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "service/config/config.hpp"

namespace penstock {

/// Which of `count` shards has `name`, by rendezvous hashing. Shards of different releases run side
/// by side during an upgrade, so the answer must never change.
std::uint32_t shard_of(std::string_view name, std::uint32_t count);

/// One process's share of a file's sources. It has none if `index` is not below `count`.
class Shard {
 public:
  /// The only shard, which has every source.
  Shard() = default;
  Shard(std::span<const SourceConfig> sources, std::uint32_t index, std::uint32_t count);

  /// `name` is that of `source`, or of a file of its glob.
  bool owns(const std::string& source, const std::string& name) const;

 private:
  std::uint32_t index_ = 0;
  std::uint32_t count_ = 1;
  /// For sources that `cameras` ties together, the name by which they are all placed.
  std::map<std::string, std::string> anchors_;
};

}  // namespace penstock
