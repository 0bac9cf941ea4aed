#pragma once

#include <string>

#include "service/http/message.hpp"
#include "service/run/control.hpp"

// The routes under `/v1/events`. Each throws a `Refusal` if it has no answer.

namespace penstock {

Reply events_reply(const Control& control, const Pairs& query);
Reply event_picture_reply(const Control& control, const std::string& id, const Pairs& query);
Reply event_clip_reply(const Control& control, const std::string& id, const Request& request);

}  // namespace penstock
