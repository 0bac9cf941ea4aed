#pragma once

#include <cstdint>

#include "pipeline/device/transfer.hpp"

struct CUstream_st;

namespace penstock {

void launch_gather(const Gather& gather, CUstream_st* stream);
void launch_write_back(const WriteBack& back, CUstream_st* stream);
void launch_stamp(std::int64_t* time_ns, CUstream_st* stream);

/// One of the kernels, by which to ask the driver whether it can load this build's code.
const void* sample_kernel();

}  // namespace penstock
