#include "kernels/detect/detect.hpp"

#include <algorithm>
#include <span>

#include "kernels/detect/details.hpp"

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
void suppress(const Head& head, const DetectEntry& entry, std::span<Detection> candidates) {
  const DetectSource& source = entry.source;
  DetectResult& result = *entry.result;
  std::ranges::sort(candidates, [](const auto& a, const auto& b) { return is_better(a, b); });
  result.count = result.omitted = 0;
  for (const Detection& candidate : candidates) {
    const auto covers = [&](const Detection& kept) {
      return head.angle.count > 0 ? suppresses_turned(head, entry, kept, candidate)
                                  : suppresses(kept, candidate, source.iou);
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
    suppress(args.head, entry, decode(args.head, entry));
    if (args.head.mask_weights.count > 0) place_masks(args.head, entry);
    for (int object = 0; object < entry.result->count; ++object) {
      describe(args.head, entry, object, 0, 1);
    }
  }
}

}  // namespace penstock::kernels
