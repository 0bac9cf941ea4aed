#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/api/registry.hpp"
#include "plugins/sinks/spool/transport.hpp"

namespace penstock::spool {

/// Throws `SettingError`, and opens nothing.
using MakeTransport = std::function<std::unique_ptr<Transport>(const Setting& params)>;

/// A type of sink whose records all go through a spool in the folder `name` of `state_dir`. It
/// gains the parameters `timeout_s` and `spool_mb`.
SinkType spooled_sink_type(const std::string& name, std::string help, std::vector<Param> params,
                           MakeTransport make_transport);

}  // namespace penstock::spool
