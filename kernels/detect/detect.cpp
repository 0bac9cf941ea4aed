#include "kernels/detect/detect.hpp"

#include <algorithm>
#include <span>

#include "kernels/detect/candidate.hpp"

namespace penstock::kernels {
namespace {

std::span<Detection> decode(const Head& head, const DetectEntry& entry) {
  Detection* next = entry.scratch;
  for (int candidate = 0; candidate < head.candidates; ++candidate) {
    if (read_class(head, entry, candidate, *next) && read_box(head, entry, candidate, *next)) {
      ++next;
    }
  }
  return {entry.scratch, next};
}

/// Each candidate meets at most `kMaxDetections` others, so no output makes this quadratic.
void suppress(std::span<Detection> candidates, const DetectSource& source, DetectResult& result) {
  std::ranges::sort(candidates, [](const auto& a, const auto& b) { return is_better(a, b); });
  result.count = result.omitted = 0;
  for (const Detection& candidate : candidates) {
    const auto covers = [&](const Detection& kept) {
      return suppresses(kept, candidate, source.iou);
    };
    if (std::any_of(result.objects.begin(), result.objects.begin() + result.count, covers))
      continue;
    if (result.count < kMaxDetections) {
      result.objects[result.count++] = candidate;
    } else {
      ++result.omitted;
    }
  }
  for (Detection& kept : std::span(result.objects).first(result.count)) {
    kept.box = visible_part(kept.box, source);
  }
}

}  // namespace

void detect_cpu(const DetectArgs& args) {
  for (const DetectEntry& entry : std::span(args.table.entries, *args.table.count)) {
    suppress(decode(args.head, entry), entry.source, *entry.result);
  }
}

}  // namespace penstock::kernels
