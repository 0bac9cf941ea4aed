#include "pipeline/api/registry.hpp"

#include <stdexcept>
#include <utility>

namespace penstock {
namespace {

template <class Type>
void insert(Registry::ByName<Type>& types, Type type) {
  const std::string name = type.name;
  if (!types.emplace(name, std::move(type)).second) {
    throw std::invalid_argument("the type \"" + name + "\" is declared twice");
  }
}

}  // namespace

std::vector<Param> with_gate(std::vector<Param> params) {
  params.push_back(
      Param::text("when", "Run only for the items in which this earlier stage found something."));
  params.push_back(
      Param::real("at_least_every_s", "With `when`: run this often regardless, by `pts`.")
          .range(0, 1e6)
          .per_source());
  return params;
}

void Registry::add(SourceType type) {
  insert(sources_, std::move(type));
}

void Registry::add(StageType type) {
  insert(stages_, std::move(type));
}

void Registry::add(SinkType type) {
  insert(sinks_, std::move(type));
}

}  // namespace penstock
