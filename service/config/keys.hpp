#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/param.hpp"

// The keys that belong to no type. Choices are in the order of the enums that they stand for.

namespace penstock {

const std::vector<Param>& service_keys();
const std::vector<Param>& pipeline_keys();
const std::vector<Param>& source_keys();
const std::vector<Param>& stage_keys();
const std::vector<Param>& sink_keys();

struct Address {
  std::string host;  ///< Without brackets.
  int port = 0;
};

/// Of `HOST:PORT` or `[HOST]:PORT`.
std::optional<Address> parse_address(std::string_view text);

/// Of `cuda` or `cuda:N`.
std::optional<int> parse_gpu_index(std::string_view device);

// Each returns the complaint, or "". The command line's values pass the same tests as the file's.
std::string check_listen(const std::string& text);
std::string check_device(const std::string& text);
std::string check_name(const std::string& name);
std::string check_token(const std::string& token);

}  // namespace penstock
