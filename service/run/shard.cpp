#include "service/run/shard.hpp"

#include <set>
#include <vector>

#include "pipeline/api/hash.hpp"

namespace penstock {
namespace {

/// Number `shard` in the SplitMix64 sequence that starts at `seed`.
std::uint64_t score(std::uint64_t seed, std::uint64_t shard) {
  std::uint64_t bits = seed + (shard + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

std::uint32_t shard_of(std::string_view name, std::uint32_t count) {
  const std::uint64_t seed = hash_bytes(name);
  std::uint32_t best = 0;
  for (std::uint32_t shard = 1; shard < count; ++shard) {
    if (score(seed, shard) > score(seed, best)) best = shard;
  }
  return best;
}

// A group goes where the first of its cameras by name would go alone, so that a new sensor moves
// no camera unless it joins two groups.
Shard::Shard(std::span<const SourceConfig> sources, std::uint32_t index, std::uint32_t count)
    : index_(index), count_(count) {
  std::set<std::string> cameras;
  std::map<std::string, std::vector<std::string>> ties;
  for (const SourceConfig& source : sources) {
    for (const std::string& camera : source.cameras) {
      cameras.insert(camera);
      ties[camera].push_back(source.name);
      ties[source.name].push_back(camera);
    }
  }
  for (const std::string& anchor : cameras) {
    for (std::vector<std::string> reached{anchor}; !reached.empty();) {
      const std::string name = std::move(reached.back());
      reached.pop_back();
      if (!anchors_.emplace(name, anchor).second) continue;
      reached.insert(reached.end(), ties[name].begin(), ties[name].end());
    }
  }
}

bool Shard::owns(const std::string& source, const std::string& name) const {
  auto tied = anchors_.find(name);
  if (tied == anchors_.end()) tied = anchors_.find(source);
  return shard_of(tied == anchors_.end() ? name : tied->second, count_) == index_;
}

}  // namespace penstock
