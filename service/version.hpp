#pragma once

namespace penstock {

const char* version();

}  // namespace penstock
