#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <numeric>
#include <span>
#include <vector>

namespace penstock::media {

/// Joins the requests of threads that each wait for their own into batches, on a few lanes. One of
/// those threads does the work of each batch. A request waits for company only while another batch
/// is under way.
template <class Request>
class Batcher {
 public:
  Batcher(std::size_t batch, std::size_t lanes) : batch_(batch), lanes_(lanes), idle_(lanes) {
    std::iota(idle_.rbegin(), idle_.rend(), 0);
  }

  /// Returns once some thread's `work(lane, requests)` has had the request, and throws if that did.
  template <class Work>
  void run(Request& request, Work work) {
    Ticket own{&request};
    Lock lock(mutex_);
    waiting_.push_back(&own);
    while (!own.is_done) {
      if (!own.is_taken && may_begin()) {
        lead(work, lock);
      } else {
        own.bell.wait(lock);
      }
    }
    if (own.failure) std::rethrow_exception(own.failure);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Ticket {
    Request* request = nullptr;
    bool is_taken = false;
    bool is_done = false;
    std::exception_ptr failure;
    std::condition_variable bell;
  };

  bool may_begin() const {
    return !idle_.empty() && waiting_.size() >= (idle_.size() == lanes_ ? 1 : batch_);
  }

  void call_leader() {
    if (may_begin()) waiting_.front()->bell.notify_one();
  }

  template <class Work>
  void lead(Work& work, Lock& lock) {
    const auto end = waiting_.begin() + std::min(waiting_.size(), batch_);
    const std::vector<Ticket*> tickets(waiting_.begin(), end);
    std::vector<Request*> requests(tickets.size());
    std::ranges::transform(tickets, requests.begin(), &Ticket::request);
    for (Ticket* ticket : tickets) ticket->is_taken = true;
    waiting_.erase(waiting_.begin(), end);
    const std::size_t lane = idle_.back();
    idle_.pop_back();
    call_leader();
    lock.unlock();

    std::exception_ptr failure;
    try {
      work(lane, std::span<Request* const>(requests));
    } catch (...) {
      failure = std::current_exception();
    }

    lock.lock();
    idle_.push_back(lane);
    for (Ticket* ticket : tickets) {
      ticket->is_done = true;
      ticket->failure = failure;
      ticket->bell.notify_one();
    }
    call_leader();
  }

  const std::size_t batch_;
  const std::size_t lanes_;
  std::mutex mutex_;
  std::vector<std::size_t> idle_;  ///< The lanes with no batch.
  std::vector<Ticket*> waiting_;
};

}  // namespace penstock::media
