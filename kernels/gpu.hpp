#pragma once

#include <cstddef>
#include <memory>

#include "kernels/twin.hpp"

// What models and decoders need of CUDA beside kernels. It is there only in a build with CUDA. Each
// acts on the calling thread's GPU, and throws `std::runtime_error` with the cause.

namespace penstock::kernels::gpu {

using Memory = std::shared_ptr<std::byte>;

int current();
/// Makes that GPU the calling thread's, with its primary context.
void enter(int index);

/// It holds zeros for what `stream` runs from now on.
Memory allocate(std::size_t bytes, CUstream_st* stream);
Memory allocate_pinned(std::size_t bytes);

void enqueue_download(void* to_pinned, const void* from, std::size_t bytes, CUstream_st* stream);
void wait_for(CUstream_st* stream);

/// The calling thread's own stream. It outranks the pipelines' streams, since a decoder waits for
/// it.
CUstream_st* worker_stream();
/// Waits for that stream, and for word of a launch that failed.
void finish_work();

}  // namespace penstock::kernels::gpu
