#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "service/config/named_files.hpp"

namespace penstock {

/// By path, a hash of the contents.
using Digests = std::map<std::string, std::size_t>;

/// The files that a configuration was made from. It looks instead of being told, which works the
/// same for a write, a rename, a swapped symbolic link and a network file system. For one thread at
/// a time.
class FileWatch {
 public:
  /// `stamp` was taken before the file was read.
  void add(const std::string& path, const std::string& stamp);

  /// Hashes each once in a round, and watches the credentials. One that cannot be read now keeps
  /// its last hash, so that what works with the old contents goes on.
  Digests digest(const std::vector<NamedFile>& files);

  /// Before the files are read again: what has changed until now is no longer news.
  void begin_round();
  /// After a round that was put into effect: forgets the files that it did not name.
  void end_round();

  /// Whether a file has changed, and none has since the last call: its writer seems to be done.
  bool has_settled_change();

 private:
  struct File {
    std::string read;  ///< Its stamp then...
    std::string seen;  ///< ...and at the last look.
    std::size_t digest = 0;
    bool is_named = false;  ///< In this round.
    bool is_watched = false;
  };

  std::map<std::string, File> files_;
};

}  // namespace penstock
