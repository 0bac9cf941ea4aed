#include "tests/bench/small_jobs/worker.hpp"

#include <atomic>

namespace penstock::bench {

Worker::Worker(const Jobs& jobs, Transport transport, Arena& pinned, Arena& memory)
    : jobs_(jobs),
      transport_(transport),
      stream_(jobs.context().device->make_stream(Priority::normal, unused_)),
      pinned_block_(pinned.take(sizeof(Pinned))),
      pinned_(*new(pinned_block_.data()) Pinned),
      output_(pinned.take(jobs.workload().output_bytes())),
      table_(memory.take(sizeof(Table))),
      transfer_state_(memory.take(sizeof(TransferState))) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  done_.reset(event);

  const Workload& workload = jobs.workload();
  const auto buffer = [&](std::size_t bytes) {
    return buffers_.emplace_back(memory.take(bytes)).as<float>();
  };
  float* item = buffer(workload.input_bytes());
  const float* in = item;
  for (std::size_t stage = 0; stage < workload.stages.size(); ++stage) {
    JobEntry& entry = pinned_.table.entries.at(stage);
    entry = {item, in, buffer(workload.output_bytes()), buffer(workload.output_bytes())};
    in = entry.out;
  }
  pinned_.item = {jobs.inputs().at(0), reinterpret_cast<std::byte*>(item), workload.input_bytes()};
  pinned_.table.result = {reinterpret_cast<const std::byte*>(in), output_.data(),
                          workload.output_bytes()};
  Device& device = *jobs.context().device;
  device.write(table_.data(), std::as_bytes(std::span(&pinned_.table, 1)));
  device.write(transfer_state_.data(), std::array<std::byte, sizeof(TransferState)>{});
  graph_ = stream_->capture([this] { enqueue(); });
  submit(0, true);
  stream_->synchronize();
  finish();
}

void Worker::begin_trial(bool stamps) {
  stamps_ = stamps && transport_ == Transport::copy_engine;
  finished = wrong = 0;
  busy_ns = 0;
}

/// All that is the same for every job.
void Worker::enqueue() {
  const Workload& workload = jobs_.workload();
  auto* table = table_.as<Table>();
  if (transport_ == Transport::kernels) {
    stream_->gather(
        {.table = {reinterpret_cast<std::byte*>(&pinned_.table), table_.data(), sizeof(Table)},
         .items = &pinned_.item,
         .max_items = 1,
         .timed = transfer_state_.as<TransferState>()});
  }
  for (std::size_t stage = 0; stage < workload.stages.size(); ++stage) {
    workload.launch_stage(stage, table->entries.data() + stage, &table->count, 1,
                          stream_->native());
  }
  const Copy& result = pinned_.table.result;
  if (transport_ == Transport::kernels) {
    stream_->write_back({.results = &table->result,
                         .count = 1,
                         .max_bytes = result.bytes,
                         .ticket = &table->ticket,
                         .state = transfer_state_.as<TransferState>(),
                         .completion = &pinned_.completion});
  } else {
    stream_->download(result);
  }
}

void Worker::submit(std::uint64_t job, bool as_graph) {
  job_ = job;
  is_busy_ = true;
  pinned_.item.from = jobs_.inputs().at(job % jobs_.inputs().count());
  ++pinned_.table.ticket;
  if (stamps_) stream_->stamp(&pinned_.completion.begin_ns);
  if (transport_ == Transport::copy_engine) stream_->upload({&pinned_.item, 1});
  as_graph ? stream_->launch(*graph_) : enqueue();
  if (stamps_) stream_->stamp(&pinned_.completion.end_ns);
}

void Worker::signal() {
  if (transport_ == Transport::copy_engine) {
    check_cuda(cudaEventRecord(done_.get(), stream_->native()), "recording an event");
  }
}

bool Worker::is_done() const {
  if (transport_ == Transport::kernels) {
    return std::atomic_ref(pinned_.completion.ticket).load(std::memory_order_acquire) ==
           pinned_.table.ticket;
  }
  const cudaError_t status = cudaEventQuery(done_.get());
  if (status != cudaErrorNotReady) check_cuda(status, "running a job");
  return status == cudaSuccess;
}

void Worker::finish() {
  const std::size_t inputs = jobs_.inputs().count();
  if (!jobs_.is_right(job_ % inputs, output_.as<float>(), job_ / inputs)) ++wrong;
  ++finished;
  busy_ns += pinned_.completion.end_ns - pinned_.completion.begin_ns;
  is_busy_ = false;
}

}  // namespace penstock::bench
