#pragma once

#include "service/http/message.hpp"
#include "service/run/control.hpp"

namespace penstock {

/// `/v1/counts`, as JSON or CSV. Throws a `Refusal` if it has no answer.
Reply counts_reply(const Control& control, const Pairs& query);

}  // namespace penstock
