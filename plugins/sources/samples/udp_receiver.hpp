#pragma once

#include <memory>
#include <vector>

#include "plugins/sources/block_writer.hpp"

namespace penstock {

/// `header_bytes`, `counter` and `interface`.
std::vector<Param> udp_params();

/// A source of the raw samples in UDP datagrams. Throws `SettingError`.
std::unique_ptr<Source> make_udp_receiver(const Setting& params, const BlockFormat& format);

}  // namespace penstock
