#include "pipeline/api/quota.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"
#include "pipeline/api/task_limit.hpp"

namespace penstock {
namespace {

/// A quarter of a limit is kept back, up to so much.
constexpr std::uint64_t kMostKeptThreads = 640;
constexpr std::uint64_t kMostKeptDescriptors = 2048;
/// A thousand sources that start together share a few readings of the limit on tasks.
constexpr std::int64_t kReadingLastsNs = kNsPerSecond / 4;

struct Room {
  std::uint64_t limit = 0;
  std::uint64_t free = 0;  ///< Of the limit, what nothing outside the quotas has taken.
  std::uint64_t kept = 0;  ///< Of that, what sources may not take.
  const char* remedy = "";
};

struct Ledger {
  std::mutex mutex;
  std::array<std::uint64_t, 2> used{};

  Room threads;
  std::int64_t next_reading_ns = 0;
  /// The process's threads when no quota was out. Its present count would not tell, since a quota
  /// is taken before its threads exist.
  std::uint64_t base_threads = 0;

  std::uint64_t& used_of(Resource resource) { return used.at(static_cast<std::size_t>(resource)); }
};

/// Never destroyed: a source that is stuck may give its share back while the process exits.
Ledger& the_ledger() {
  static auto* const ledger = new Ledger;
  return *ledger;
}

std::uint64_t less(std::uint64_t from, std::uint64_t taken) {
  return from - std::min(from, taken);
}

/// With the ledger's mutex held.
Room room_for(Ledger& ledger, Resource resource) {
  if (resource == Resource::descriptors) {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    const std::uint64_t limit = files.rlim_cur;
    return {limit, limit, std::min(limit / 4, kMostKeptDescriptors), "ulimit -Hn or LimitNOFILE"};
  }
  const std::uint64_t used = ledger.used_of(resource);
  if (steady_ns() < ledger.next_reading_ns) return ledger.threads;
  const TaskLimit tasks = read_task_limit();
  if (used == 0) ledger.base_threads = tasks.own;
  const std::uint64_t ours = less(tasks.limit, tasks.others);
  const std::uint64_t free = less(ours, std::max(ledger.base_threads, less(tasks.own, used)));
  ledger.threads = {tasks.limit, free, std::min(ours / 4, kMostKeptThreads), tasks.remedy};
  ledger.next_reading_ns = steady_ns() + kReadingLastsNs;
  return ledger.threads;
}

}  // namespace

Quota::Quota(Resource resource, std::uint64_t count, For user)
    : resource_(resource), count_(count) {
  if (count == 0) return;
  Ledger& ledger = the_ledger();
  const std::scoped_lock lock(ledger.mutex);
  const Room room = room_for(ledger, resource);
  const std::uint64_t allowed = less(room.free, room.kept / (user == For::one_source ? 1 : 2));
  std::uint64_t& used = ledger.used_of(resource);
  if (used + count > allowed) {
    throw SourceError(
        SourceState::failed,
        concat("no room for ", count,
               resource == Resource::threads ? " thread" : " file descriptor",
               count == 1 ? "" : "s", ": the limit is ", room.limit, ", of which sources may take ",
               allowed, " and have ", used, "; raise it with ", room.remedy));
  }
  used += count;
}

Quota::Quota(Quota&& other) noexcept
    : resource_(other.resource_), count_(std::exchange(other.count_, 0)) {}

Quota& Quota::operator=(Quota&& other) noexcept {
  Quota taken(std::move(other));
  std::swap(resource_, taken.resource_);
  std::swap(count_, taken.count_);
  return *this;
}

Quota::~Quota() {
  if (count_ == 0) return;
  Ledger& ledger = the_ledger();
  const std::scoped_lock lock(ledger.mutex);
  ledger.used_of(resource_) -= count_;
}

QuotaUse quota_use(Resource resource) {
  Ledger& ledger = the_ledger();
  const std::scoped_lock lock(ledger.mutex);
  const Room room = room_for(ledger, resource);
  return {.used = ledger.used_of(resource), .limit = less(room.free, room.kept)};
}

const char* remedy_for(Resource resource) {
  Ledger& ledger = the_ledger();
  const std::scoped_lock lock(ledger.mutex);
  return room_for(ledger, resource).remedy;
}

}  // namespace penstock
