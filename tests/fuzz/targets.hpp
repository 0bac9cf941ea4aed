#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/log.hpp"

// What must hold of our parsers, whatever they are given. `test-fuzz` tries seeded changes of each
// target's examples, and `scripts/fuzz` hands the same targets to libFuzzer.

namespace penstock::fuzz {

struct Target {
  std::string name;
  /// Throws `Broken`. Returns whether the input was accepted, and so reached the deeper checks.
  bool (*check)(std::string_view input);
  std::vector<std::string> examples;  ///< All of them accepted.
};

class Broken : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

inline void require(bool holds, std::string_view property,
                    std::source_location place = std::source_location::current()) {
  if (!holds) throw Broken(concat(place.file_name(), ':', place.line(), ": ", property));
}

inline std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    bytes += static_cast<char>(std::stoi(std::string(digits.substr(0, 2)), nullptr, 16));
  }
  return bytes;
}

Target added_source();
Target configuration();
Target csv_table();
Target datagrams();
Target field_path();
Target npy_header();
Target packets();
Target record_json();
Target sequence_header();
Target sigmf_metadata();
Target variables();
Target vita49_frames();
Target vita49_stream();

inline std::vector<Target> targets() {
  return {added_source(), configuration(), csv_table(),    datagrams(),       field_path(),
          npy_header(),   packets(),       record_json(),  sequence_header(), sigmf_metadata(),
          variables(),    vita49_frames(), vita49_stream()};
}

}  // namespace penstock::fuzz
