#pragma once

#include <memory>

#include "pipeline/api/source.hpp"
#include "plugins/sources/samples/sample_options.hpp"

namespace penstock::vita49 {

/// A source of the samples in VITA 49 packets that come by UDP. Throws `SettingError`.
std::unique_ptr<Source> make_receiver(const Setting& params, const SampleOptions& options);

}  // namespace penstock::vita49
