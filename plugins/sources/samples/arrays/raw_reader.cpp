#include "plugins/sources/samples/arrays/array_copier.hpp"
#include "plugins/sources/samples/arrays/readers.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock {

void read_raw(ByteStream& input, SampleOutput& output) {
  const SampleOptions& options = output.options();
  ArrayCopier copier(StoredType::of(*options.raw), options.channels, output);
  copier.begin(0, std::nullopt);
  const std::uint64_t odd = copier.copy(input, ArrayCopier::kToTheEnd) % copier.stored_bytes();
  if (odd == 0) return;
  throw BadInput(concat("ends in part of a sample, ", odd, " of its ", copier.stored_bytes(),
                        " bytes; check format and channels, and that it has no header"));
}

}  // namespace penstock
