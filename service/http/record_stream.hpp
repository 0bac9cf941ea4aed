#pragma once

#include <memory>

#include "service/http/message.hpp"
#include "service/run/control.hpp"

namespace penstock {

/// From now on, the records that `query` asks for, as server-sent events. What the reader is too
/// slow for is dropped, and counted in a `lost` event. Throws a `Refusal` if `query` is bad.
/// `control` must outlive the stream.
std::unique_ptr<BodyStream> record_stream(const Control& control, const Pairs& query);

}  // namespace penstock
