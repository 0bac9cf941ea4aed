#include "plugins/sinks/spool/spool.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <utility>

#include "pipeline/api/hash.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"
#include "pipeline/api/small_file.hpp"
#include "plugins/sinks/mqtt/topic.hpp"

namespace penstock::spool {
namespace {

namespace fs = std::filesystem;

/// The spools that are open in this process. Its lock comes before any spool's own.
struct OpenSpools {
  std::mutex mutex;
  std::map<fs::path, std::weak_ptr<Spool>> by_path;
  std::map<std::int64_t, std::weak_ptr<void>> claims;  ///< By purpose.
};

OpenSpools& open_spools() {
  static OpenSpools all;
  return all;
}

/// A file that cannot be opened is left for its own sink to report.
bool has_messages_for(const fs::path& path, std::int64_t purpose) try {
  const SpoolFile file(path);
  return file.purpose() == purpose && file.last_number() > 0;
} catch (const std::runtime_error&) {
  return false;
}

/// A name may be too long for a file. Then it is replaced by a hash.
std::string file_name(const std::string& sink) {
  constexpr std::size_t kMaxBytes = 200;
  const std::string name = mqtt::escape_level(sink);
  if (name.size() <= kMaxBytes) return name + ".sqlite";
  return concat('#', std::hex, hash_bytes(sink), ".sqlite");
}

}  // namespace

std::size_t SpoolLimit::message_bytes() const {
  return std::min<std::size_t>(bytes / 16, 256 << 20);
}

std::size_t SpoolLimit::change_bytes() const {
  return std::min<std::size_t>(bytes / 32, 256 << 10);
}

std::size_t SpoolLimit::log_bytes() const {
  return std::min<std::size_t>(bytes / 32, 4 << 20);
}

std::shared_ptr<Spool> Spool::open(const std::string& folder, const std::string& sink) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    const std::string message = concat("cannot make ", folder, " for the spool: ", error.message(),
                                       "; state_dir says where it goes");
    if (is_disk_trouble(error.value())) throw SinkWaits(message);
    throw std::runtime_error(message);
  }
  const fs::path path = fs::canonical(folder) / file_name(sink);
  auto& [mutex, spools, claims] = open_spools();
  const std::lock_guard lock(mutex);
  std::erase_if(spools, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Spool> spool = spools[path].lock();
  if (!spool) spools[path] = spool = std::make_shared<Spool>(path);
  return spool;
}

template <class Action>
auto Spool::with_file(Action action) {
  const std::lock_guard lock(mutex_);
  try {
    if (!file_) file_.emplace(path_);
    return action();
  } catch (const SpoolDamaged& damage) {
    set_aside(damage);
  }
  file_.emplace(path_);
  return action();
}

Spool::Spool(std::string path) : path_(std::move(path)) {
  with_file([this] { read_state(); });
}

void Spool::read_state() {
  client_id_ = file_->client_id();
  const std::int64_t first = std::max<std::int64_t>(file_->first_number(), 1);
  last_ = file_->last_number();
  last_of_files_ = std::min(file_->last_of_files(), last_);
  first_ = first;
  settled_ = lent_ = first - 1;
}

void Spool::note_purpose(std::int64_t purpose) {
  with_file([&] { file_->set_purpose(purpose); });
}

std::shared_ptr<void> Spool::claim_orphans(std::int64_t purpose) {
  auto& [mutex, spools, claims] = open_spools();
  const std::lock_guard lock(mutex);
  std::erase_if(claims, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<void> claim = claims[purpose].lock();
  if (!claim) claims[purpose] = claim = std::make_shared<bool>();
  return claim;
}

bool Spool::has_claim(std::int64_t purpose) {
  auto& [mutex, spools, claims] = open_spools();
  const std::lock_guard lock(mutex);
  return !claims[purpose].expired();
}

void Spool::adopt_orphan(std::int64_t purpose) {
  const std::unique_lock unborrowed(borrower_, std::try_to_lock);
  if (!unborrowed || backlog() > 0) return;
  auto& [mutex, spools, claims] = open_spools();
  const std::lock_guard lock(mutex);
  for (const fs::path& path : fs::directory_iterator(fs::path(path_).parent_path())) {
    if (path.extension() != ".sqlite" || !spools[path].expired() ||
        !has_messages_for(path, purpose)) {
      continue;
    }
    return with_file([&] {
      file_.reset();
      // Closing empties a log into its file, unless the disk is full.
      const bool is_whole = !fs::exists(path_ + "-wal") && !fs::exists(path.string() + "-wal");
      std::error_code error;
      if (is_whole) fs::rename(path, path_, error);
      file_.emplace(path_);
      read_state();
      if (is_whole && !error) log(LogLevel::info, path.string(), " goes on as ", path_);
    });
  }
}

std::int64_t Spool::backlog() const {
  const std::lock_guard lock(mutex_);
  return (lent_ - settled_) + (last_ - std::max(lent_, first_ - 1));
}

Spool::Dropped Spool::take_dropped() {
  const std::lock_guard lock(mutex_);
  return std::exchange(dropped_, {.last_cause = dropped_.last_cause});
}

void Spool::set_limit(SpoolLimit limit) {
  const std::lock_guard lock(mutex_);
  limit_ = limit;
}

void Spool::reserve() {
  with_file([this] {
    const std::size_t bytes = std::min<std::size_t>(limit_.log_bytes(), 1 << 20);
    if (has_room_for(2 * bytes)) file_->reserve(bytes);
  });
}

bool Spool::append(std::span<const Message> messages, bool may_drop, bool has_files) {
  std::size_t needed_bytes = 4 * SpoolFile::kPageBytes;
  for (const Message& message : messages) needed_bytes += 2 * message.bytes();
  return with_file([&] {
    while (first_ <= last_ && !has_room_for(needed_bytes)) {
      if (first_ > settled_ && (!may_drop || has_files || first_ <= last_of_files_)) return false;
      remove_oldest(first_ > settled_ ? last_ : settled_);
    }
    for (std::size_t size = 0; (size = file_->size_bytes()) > limit_.file_bytes();) {
      file_->shrink(pace().change_bytes() / 2);
      if (file_->size_bytes() == size) break;
    }
    file_->limit_log(limit_.log_bytes());
    file_->insert(messages, last_ + 1, has_files ? last_ + std::ssize(messages) : last_of_files_);
    last_ += std::ssize(messages);
    if (has_files) last_of_files_ = last_;
    return true;
  });
}

void Spool::tidy() {
  with_file([this] {
    while (first_ <= settled_) remove_oldest(settled_);
  });
}

std::vector<Message> Spool::lend(std::size_t max_count, std::size_t max_bytes) {
  return with_file([&] {
    // What is lent must have no hole in it, or `take_back` would count the dropped ones again.
    if (lent_ < first_ - 1 && settled_ == lent_) settled_ = lent_ = first_ - 1;
    if (lent_ < first_ - 1 || lent_ == last_) return std::vector<Message>();
    std::vector<Message> messages = file_->read(lent_ + 1, last_, max_count, max_bytes);
    if (messages.empty()) throw SpoolDamaged(concat("the spool ", path_, " lacks records"));
    lent_ = messages.back().number;
    return messages;
  });
}

std::optional<Message> Spool::peek(std::int64_t number) {
  return with_file([&]() -> std::optional<Message> {
    if (number < first_ || number > last_) return std::nullopt;
    std::vector<Message> found = file_->read(number, number, 1, 0);
    if (found.empty()) return std::nullopt;
    return std::move(found.front());
  });
}

bool Spool::may_be_of_file(std::int64_t number) const {
  const std::lock_guard lock(mutex_);
  return number <= last_of_files_;
}

std::string Spool::keep_refused(std::int64_t number) {
  const std::optional<Message> message = peek(number);
  const std::string path = fs::path(path_).replace_extension("refused.jsonl");
  std::error_code absent;
  const std::size_t size = fs::file_size(path, absent);
  const std::lock_guard lock(mutex_);
  if (!message || message->is_garbled || (!absent && size >= limit_.refused_bytes())) return "";
  make_private_file(path);
  return std::ofstream(path, std::ios::app) << message->payload << '\n' << std::flush ? path : "";
}

void Spool::settle(std::int64_t number) {
  const std::lock_guard lock(mutex_);
  settled_ = number;
}

void Spool::take_back() {
  const std::lock_guard lock(mutex_);
  dropped_.count += std::max<std::int64_t>(std::min(lent_, first_ - 1) - settled_, 0);
  lent_ = settled_;
}

void Spool::set_aside(const SpoolDamaged& damage) {
  if (file_) file_->freeze();
  file_.reset();
  std::string aside;
  for (int i = 1; aside.empty() || fs::exists(aside); ++i) aside = concat(path_, ".damaged-", i);
  if (fs::exists(path_ + "-wal")) fs::rename(path_ + "-wal", aside + "-wal");
  fs::rename(path_, aside);
  log(LogLevel::error, damage.what(), "; it is kept as ", aside, ", and a new one is begun");
  dropped_.has_files = dropped_.has_files || last_of_files_ > settled_;
  forget_before(last_ + 1, "the spool was damaged");
}

void Spool::remove_oldest(std::int64_t last) {
  const SpoolLimit limit = pace();
  const std::vector<Message> oldest =
      file_->read(first_, last, std::numeric_limits<std::size_t>::max(), limit.change_bytes());
  if (!oldest.empty()) last = oldest.back().number;
  file_->limit_log(limit.log_bytes());
  file_->remove_up_to(last);
  forget_before(last + 1, "the spool is full, and its oldest make room");
}

void Spool::forget_before(std::int64_t number, const char* cause) {
  if (number > settled_ + 1) dropped_.last_cause = cause;
  dropped_.count += std::max<std::int64_t>(number - std::max(first_, lent_ + 1), 0);
  first_ = number;
}

bool Spool::has_room_for(std::size_t bytes) const {
  return file_->size_bytes() - file_->free_bytes() + bytes <= limit_.file_bytes();
}

SpoolLimit Spool::pace() const {
  return {std::max(limit_.bytes, file_->size_bytes())};
}

}  // namespace penstock::spool
