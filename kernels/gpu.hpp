#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "kernels/twin.hpp"

// What models and decoders need of CUDA beside kernels. It is there only in a build with CUDA. Each
// acts on the calling thread's GPU, and throws `std::runtime_error` with the cause.

namespace penstock::kernels::gpu {

using Memory = std::shared_ptr<std::byte>;

int current();
/// Makes that GPU the calling thread's, with its primary context.
void enter(int index);

/// Such as `NVIDIA H200`.
std::string name();
/// Of all processes.
std::size_t used_bytes();

Memory allocate_pinned(std::size_t bytes);

void enqueue_download(void* to_pinned, const void* from, std::size_t bytes, CUstream_st* stream);
void enqueue_fill(std::byte* to, std::size_t bytes, int value, CUstream_st* stream);
/// Between any host memory and the GPU's, after what `stream` has. It waits for that.
void copy(void* to, const void* from, std::size_t bytes, CUstream_st* stream);
void wait_for(CUstream_st* stream);

/// How long the GPU takes over what `enqueue` puts on `stream`, when that is part of a graph.
double seconds_of(const std::function<void()>& enqueue, CUstream_st* stream);

/// The calling thread's own stream. It outranks the pipelines' streams, since a decoder waits for
/// it.
CUstream_st* worker_stream();
/// Waits for that stream, and for word of a launch that failed.
void finish_work();

}  // namespace penstock::kernels::gpu
