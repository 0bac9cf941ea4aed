#include "tests/bench/small_jobs/baselines.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <mutex>

#include "pipeline/api/clock.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock::bench {
namespace {

using Workers = std::span<Worker* const>;

/// Jobs behind a lock. A saturated service always has more, so taking one queues another.
class JobQueue {
 public:
  JobQueue() {
    constexpr std::uint64_t kDepth = 16;
    for (std::uint64_t k = 0; k < kDepth; ++k) jobs_.push_back(k);
  }

  std::uint64_t take() {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(jobs_.back() + 1);
    const std::uint64_t job = jobs_.front();
    jobs_.pop_front();
    return job;
  }

 private:
  std::mutex mutex_;
  std::deque<std::uint64_t> jobs_;
};

/// Gives each worker its next job as soon as it is seen to be done.
template <class NextJob>
void poll(Workers workers, std::int64_t deadline_ns, bool as_graph, NextJob next_job) {
  for (bool any_busy = true; any_busy;) {
    const bool goes_on = steady_ns() < deadline_ns;
    for (Worker* worker : workers) {
      if (worker->is_busy() && worker->is_done()) worker->finish();
      if (worker->is_busy() || !goes_on) continue;
      worker->submit(next_job(), as_graph);
      worker->signal();
    }
    any_busy = std::ranges::any_of(workers, &Worker::is_busy);
  }
}

template <class Drive>
void on_threads(std::size_t threads, Workers workers, Drive drive) {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "asking for the device");
  const std::size_t share = workers.size() / threads;
  std::vector<std::future<void>> others;
  for (std::size_t thread = 1; thread < threads; ++thread) {
    others.push_back(std::async(std::launch::async, [=] {
      check_cuda(cudaSetDevice(device), "opening the device");
      drive(workers.subspan(thread * share, share), thread);
    }));
  }
  drive(workers.first(share), 0);
  for (auto& other : others) other.get();
}

/// With no queue: each thread knows which jobs are its own.
template <std::size_t kThreads, bool kAsGraph>
void unshared(Workers workers, std::int64_t deadline_ns) {
  on_threads(kThreads, workers, [=](Workers own, std::uint64_t job) {
    poll(own, deadline_ns, kAsGraph, [&] { return job += kThreads; });
  });
}

template <std::size_t kThreads>
void global_queue(Workers workers, std::int64_t deadline_ns) {
  JobQueue queue;
  on_threads(kThreads, workers, [&](Workers own, std::size_t) {
    poll(own, deadline_ns, true, [&] { return queue.take(); });
  });
}

void static_batches(Workers workers, std::int64_t deadline_ns) {
  for (std::uint64_t job = 0; steady_ns() < deadline_ns;) {
    for (Worker* worker : workers) {
      worker->submit(job++, true);
      worker->signal();
    }
    for (Worker* worker : workers) {
      while (!worker->is_done()) relax();
      worker->finish();
    }
  }
}

/// Our own implementation of stream-event-triggered scheduling as Li, Huang and Ogras describe it
/// (arXiv:2606.05495). A submitter deals jobs to the workers' queues. A host callback behind each
/// job returns its worker to a pool, and a dispatcher gives that worker the next job of its own
/// queue, or one stolen from another's. The dispatcher spins rather than sleeps, which is faster.
class Set {
 public:
  explicit Set(Workers workers) : places_(workers.size()) {
    for (std::size_t index = 0; index < workers.size(); ++index) {
      places_[index].set = this;
      places_[index].worker = workers[index];
      release(&places_[index]);
    }
  }

  void run(std::int64_t deadline_ns) {
    const std::jthread submitter([this](const std::stop_token& stop) { deal(stop); });
    for (std::size_t retired = 0; retired < places_.size();) {
      Place& place = next_free();
      if (place.worker->is_busy()) place.worker->finish();
      if (steady_ns() >= deadline_ns) {
        ++retired;
        continue;
      }
      place.worker->submit(job_for(place), true);
      check_cuda(cudaLaunchHostFunc(place.worker->stream().native(), release, &place),
                 "adding a callback");
    }
    for (Place& place : places_) place.worker->stream().synchronize();
  }

 private:
  static constexpr int kQueueDepth = 8;

  struct alignas(64) Place {
    Set* set = nullptr;
    Worker* worker = nullptr;
    std::mutex mutex;
    std::deque<std::uint64_t> jobs;
    std::atomic<int> queued{0};
  };

  /// On the driver's callback thread.
  static void release(void* data) {
    auto* place = static_cast<Place*>(data);
    const std::lock_guard lock(place->set->mutex_);
    place->set->free_.push_back(place);
    ++place->set->free_count_;
  }

  Place& next_free() {
    while (free_count_ == 0) relax();
    const std::lock_guard lock(mutex_);
    --free_count_;
    Place* place = free_.front();
    free_.pop_front();
    return *place;
  }

  void deal(const std::stop_token& stop) {
    for (std::uint64_t job = 0; !stop.stop_requested(); relax()) {
      for (Place& place : places_) {
        if (place.queued >= kQueueDepth) continue;
        const std::lock_guard lock(place.mutex);
        place.jobs.push_back(job++);
        ++place.queued;
      }
    }
  }

  std::uint64_t job_for(const Place& own) {
    for (auto index = static_cast<std::size_t>(&own - places_.data());; ++index) {
      Place& from = places_[index % places_.size()];
      if (from.queued == 0) continue;
      const std::lock_guard lock(from.mutex);
      --from.queued;
      const std::uint64_t job = from.jobs.front();
      from.jobs.pop_front();
      return job;
    }
  }

  std::vector<Place> places_;
  std::mutex mutex_;
  std::deque<Place*> free_;
  std::atomic<int> free_count_{0};
};

}  // namespace

const std::vector<Baseline>& all_baselines() {
  static const std::vector<Baseline> baselines{
      {"synchronous", 1, true, unshared<1, false>},
      {"launches", 1, false, unshared<1, false>},
      {"launches_4_threads", 4, false, unshared<4, false>},
      {"one_graph", 1, true, unshared<1, true>},
      {"static_batches", 1, false, static_batches},
      {"global_queue", 1, false, global_queue<1>},
      {"global_queue_4_threads", 4, false, global_queue<4>},
      {"set", 1, false, [](Workers workers, std::int64_t until_ns) { Set(workers).run(until_ns); }},
  };
  return baselines;
}

Figures run_baseline(const Baseline& baseline, Workers workers, double seconds, bool stamps) {
  for (Worker* worker : workers) worker->begin_trial(stamps);
  const std::int64_t start_ns = steady_ns();
  baseline.drive(workers, start_ns + to_ns(seconds));
  const double elapsed_s = to_seconds(steady_ns() - start_ns);
  double finished = 0;
  double busy_s = 0;
  for (const Worker* worker : workers) {
    if (worker->wrong > 0) throw std::runtime_error("wrong output from " + baseline.name);
    finished += static_cast<double>(worker->finished);
    busy_s += to_seconds(worker->busy_ns);
  }
  if (!stamps) return {{"items_per_s", finished / elapsed_s}};
  // A job is always waiting, so all of a stream's time between two jobs is a gap.
  return {{"lane_overhead", 1 - busy_s / (elapsed_s * static_cast<double>(workers.size()))}};
}

}  // namespace penstock::bench
