#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "service/config/named_files.hpp"
#include "service/run/write_events.hpp"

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

  /// After the configuration has been read, and before it is put into effect. Returns a file that
  /// may be only half there, among the watched ones and `newly_named`: it has changed since the
  /// last round that was put into effect, and its writer still has it open or has written during
  /// this round. The round must then be given up, and `has_settled_change` says when to begin
  /// another.
  std::optional<std::string> await_writer(const std::vector<std::string>& newly_named);
  /// Whether this round has been given up in that way.
  bool is_awaiting() const { return !awaited_.empty(); }

  /// Whether a file has changed or an awaited one has been closed, and none has changed since the
  /// last call.
  bool has_settled_change();

 private:
  struct File {
    std::string read;     ///< Its stamp then...
    std::string seen;     ///< ...and at the last look.
    std::string applied;  ///< Its stamp in the last round that was put into effect.
    std::size_t digest = 0;
    bool is_named = false;  ///< In this round.
    bool is_watched = false;
  };

  bool is_being_written(const std::string& path);

  std::map<std::string, File> files_;
  WriteEvents writes_;
  std::string awaited_;  ///< The path that the last round was given up for, if it was.
};

/// At start-up, where there is no old configuration to run meanwhile: waits while a process has the
/// configuration open for writing, unless it has long written nothing or a signal says to stop.
void wait_for_writer(const std::string& path);

}  // namespace penstock
