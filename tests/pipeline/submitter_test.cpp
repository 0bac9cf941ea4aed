// Which thread launches, by a clock that the tests set themselves.

#include "pipeline/schedule/submitter.hpp"

#include <gtest/gtest.h>

#include <set>

#include "pipeline/api/clock.hpp"

namespace penstock::test {
namespace {

/// It has no lock, so ThreadSanitizer tells if two threads launch at once.
struct NotingStream final : Stream {
  void launch(Graph& graph) override {
    if (&graph == failing) throw DeviceError("planted");
    graphs.push_back(&graph);
    threads.insert(std::this_thread::get_id());
  }

  CUstream_st* native() const override { return nullptr; }
  void run_on_cpu(std::function<void()> /*kernel*/) override {}
  void upload(std::span<const Copy> /*copies*/) override {}
  void download(const Copy& /*piece*/) override {}
  void gather(const Gather& /*gather*/) override {}
  void write_back(const WriteBack& /*back*/) override {}
  void stamp(std::int64_t* /*time_ns*/) override {}
  void record(Event& /*event*/) override {}
  void wait(Event& /*event*/) override {}
  std::unique_ptr<Graph> capture(const std::function<void()>& /*enqueue*/) override { return {}; }
  void check() override {}
  void synchronize() override {}

  const Graph* failing = nullptr;
  std::vector<const Graph*> graphs;
  std::set<std::thread::id> threads;
};

class Submitting : public testing::Test {
 protected:
  void launch_all() {
    for (Graph& graph : graphs) submitter.launch(stream, graph);
  }
  void tend_after(double seconds) { submitter.tend(now_ns += to_ns(seconds)); }

  std::vector<Graph> graphs{1001};
  NotingStream stream;
  std::shared_ptr<Device> device = open_cpu_device();
  Submitter submitter{*device, Submitter::Apart::when_busy};
  std::int64_t now_ns = 0;
};

TEST_F(Submitting, KeepsOrderAndChangesThreadWithTheRate) {
  int fast_in_a_row = 0;
  for (const bool is_fast : {true, false, true, true, true, false, false, true, true, false}) {
    launch_all();
    // Going back to the caller's thread must itself wait for what is queued.
    if (is_fast) submitter.wait();
    tend_after(is_fast ? 0.005 : 0.02);
    ASSERT_EQ(stream.graphs.size(), graphs.size());
    for (std::size_t k = 0; k < graphs.size(); ++k) ASSERT_EQ(stream.graphs[k], &graphs[k]);
    ASSERT_EQ(stream.threads.size(), 1);
    EXPECT_EQ(stream.threads.contains(std::this_thread::get_id()), fast_in_a_row < 2);
    stream.graphs.clear();
    stream.threads.clear();
    fast_in_a_row = is_fast ? fast_in_a_row + 1 : 0;
  }
}

TEST_F(Submitting, HandsAFaultBackOnceAndGoesOn) {
  for (int period = 0; period < 2; ++period) {
    launch_all();
    tend_after(0.005);
  }
  stream.failing = &graphs[500];
  launch_all();
  submitter.wait();
  EXPECT_EQ(stream.graphs.size(), 3 * graphs.size() - 1);
  EXPECT_THROW(tend_after(0.005), DeviceError);
  EXPECT_NO_THROW(tend_after(0.005));
}

}  // namespace
}  // namespace penstock::test
