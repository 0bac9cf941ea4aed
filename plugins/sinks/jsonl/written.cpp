#include "plugins/sinks/jsonl/written.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iomanip>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kChunkBytes = 256 << 10;
/// More than a line break and a record's beginning up to the end of its id.
constexpr std::uint64_t kOverlapBytes = 64;

class Search {
 public:
  Search(std::uint64_t series, std::uint64_t from)
      : start_(concat("\n{\"id\":\"", std::hex, std::setw(16), std::setfill('0'), series, '-')),
        from_(from) {}

  bool is_over() const { return is_over_; }

  void look_through(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string text;
    for (std::uint64_t size = fs::file_size(path), end = size; end > 0 && !is_over_;) {
      const std::uint64_t begin = end - std::min(end, kChunkBytes);
      text.resize(std::min(size, end + kOverlapBytes) - begin);
      if (!file.seekg(static_cast<std::streamoff>(begin)).read(text.data(), std::ssize(text))) {
        throw std::runtime_error(concat("cannot read ", path, " to resume"));
      }
      std::size_t own_bytes = end - begin;
      if (begin == 0) {
        text.insert(0, 1, '\n');
        ++own_bytes;
      }
      look_at(text, own_bytes);
      end = begin;
    }
  }

  std::vector<std::uint64_t> numbers;

 private:
  /// At the lines whose preceding line break is among the first `own_bytes`.
  void look_at(std::string_view text, std::size_t own_bytes) {
    for (auto at = text.find(start_); at < own_bytes; at = text.find(start_, at + 1)) {
      std::uint64_t number = 0;
      const auto parsed = std::from_chars(text.data() + at + start_.size(), text.end(), number);
      if (parsed.ec != std::errc() || number < from_) continue;
      numbers.push_back(number);
      is_over_ = is_over_ || number == from_;
    }
  }

  const std::string start_;
  const std::uint64_t from_;
  bool is_over_ = false;
};

}  // namespace

std::vector<std::uint64_t> find_written_lines(const std::string& path, std::uint64_t series,
                                              std::uint64_t from) {
  Search search(series, from);
  const std::string newest = fs::canonical(path);
  search.look_through(newest);
  // A crash in the middle of a rotation leaves one number out.
  for (int age = 1, missing = 0; missing < 2 && !search.is_over(); ++age) {
    const std::string older = concat(newest, '.', age);
    missing = fs::is_regular_file(older) ? 0 : missing + 1;
    if (missing == 0) search.look_through(older);
  }
  return std::move(search.numbers);
}

}  // namespace penstock
