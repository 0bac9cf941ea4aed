#pragma once

#include <iosfwd>
#include <string>

#include "service/config/config.hpp"

// The commands that only print.

namespace penstock {

/// As a Mermaid flowchart.
void print_graph(std::ostream& out, const Config& config, const Registry& registry);

/// The status page's address, with the read token if the page needs that. Throws if there is none.
void print_link(std::ostream& out, const ServiceConfig& service);

/// Those called `name`, or all if it is empty. If there is none, it logs that and is false.
bool print_types(std::ostream& out, const Registry& registry, const std::string& name);

/// docs/reference.md.
void print_reference(std::ostream& out, const Registry& registry);

void print_doctor(std::ostream& out, const Registry& registry, const std::vector<Finding>& plugins);

}  // namespace penstock
