#pragma once

#include <string>
#include <vector>

#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {

/// The files that one run of the service reads. They are a few originals, by turns.
struct Collection {
  struct Original {
    std::string bytes;
    int first_frame = 0;  ///< Of the scene.
  };

  const Original& original_of(std::size_t file) const { return originals[file % originals.size()]; }
  /// The names sort as the numbers do.
  std::string file_name(std::size_t file) const;
  std::size_t frames() const { return files * frames_per_file; }
  /// Makes the folder `name` within `folder`, with the files as hard links of the originals.
  void write(const ScratchFolder& folder) const;

  std::string name;    ///< Also of its folder and of its source.
  std::string ending;  ///< With the dot.
  std::size_t files = 0;
  std::size_t frames_per_file = 1;
  std::vector<Original> originals;
};

}  // namespace penstock::bench
