// The headers of .npy files, and SigMF's metadata.

#include <algorithm>
#include <bit>

#include "plugins/sources/block_writer.hpp"
#include "plugins/sources/samples/arrays/npy_header.hpp"
#include "plugins/sources/samples/arrays/sigmf_metadata.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "tests/fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

void check_type(const StoredType& type) {
  require(std::has_single_bit(type.part_bytes) && type.part_bytes <= 8, "a part has 1 to 8 bytes");
  const std::vector<std::byte> values(3 * type.bytes(), std::byte{0x41});
  std::vector<std::byte> converted = values;
  if (!type.as_it_is()) type.convert(values, converted);
  require(converted.size() == 3 * sample_bytes({.samples = type.format()}),
          "each value becomes one sample");
  require(StoredType::of(type.format()).is_complex == type.is_complex, "complex stays complex");
}

bool check_npy(std::string_view input) {
  try {
    const NpyHeader header = NpyHeader::parse(input);
    require(header.bytes >= NpyHeader::kPrefixBytes && header.bytes <= input.size(),
            "the header lies within the file");
    require(header.samples > 0 && header.channels > 0, "the array is not empty");
    require(static_cast<double>(header.samples) * header.channels *
                    static_cast<double>(header.type.bytes()) <
                0x1p63,
            "its bytes can be counted");
    require(NpyHeader::parse(input.substr(0, header.bytes)).samples == header.samples,
            "what follows the header plays no part");
    check_type(header.type);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

std::string npy(char version, std::string dictionary) {
  dictionary.resize(100, ' ');
  const std::string length = version == 1 ? from_hex("6400") : from_hex("64000000");
  return concat("\x93NUMPY", version, '\0', length, dictionary, std::string(24, '\1'));
}

bool check_sigmf(std::string_view input) {
  try {
    const SigmfMetadata metadata = SigmfMetadata::parse(input);
    require(metadata.channels > 0 && metadata.rate_hz >= 0,
            "it has channels, and no negative rate");
    require(metadata.dataset.find('/') == std::string::npos, "it names no other folder");
    require(!metadata.captures.empty() && metadata.captures.front().start == 0 &&
                metadata.captures.front().missing == 0,
            "the captures start with the first sample");
    require(std::ranges::is_sorted(metadata.captures, {}, &SigmfMetadata::Capture::start),
            "they are in order");
    check_type(metadata.type);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace

Target npy_header() {
  return {"npy_header",
          check_npy,
          {npy(1, "{'descr': '<f8', 'fortran_order': False, 'shape': (3,), }"),
           npy(2, "{'descr': '>i2', 'fortran_order': True, 'shape': (4, 3), }"),
           npy(1, "{'shape': (1L, 3L), 'descr': '<c16', 'fortran_order': False}")}};
}

Target sigmf_metadata() {
  return {"sigmf_metadata",
          check_sigmf,
          {R"({"global":{"core:datatype":"cu16_be"}})",
           R"({"global":{"core:datatype":"ri8","core:sample_rate":1e6,"core:num_channels":2,)"
           R"("core:offset":10,"core:dataset":"a.bin"},"captures":[{"core:sample_start":12,)"
           R"("core:frequency":9e8,"core:datetime":"2026-03-01T09:30:00.5Z"},)"
           R"({"core:sample_start":50,"core:global_index":70,"core:header_bytes":4}],)"
           R"("annotations":[{"core:sample_start":1}]})"}};
}

}  // namespace penstock::fuzz
