#include "pipeline/api/setting.hpp"

#include <algorithm>

namespace penstock {

Setting::Setting(const char* value) : value_(std::string(value)) {}
Setting::Setting(std::string value) : value_(std::move(value)) {}
Setting::Setting(List value) : value_(std::move(value)) {}
Setting::Setting(Table value) : value_(std::move(value)) {}
Setting::Setting(const Setting&) = default;
Setting::Setting(Setting&&) noexcept = default;
Setting& Setting::operator=(const Setting&) = default;
Setting& Setting::operator=(Setting&&) noexcept = default;
Setting::~Setting() = default;

double Setting::real() const {
  return is<std::int64_t>() ? static_cast<double>(integer()) : std::get<double>(value_);
}

const Setting::List& Setting::list() const {
  static const List empty;
  return is_set() ? std::get<List>(value_) : empty;
}

const Setting::Table& Setting::table() const {
  static const Table empty;
  return is_set() ? std::get<Table>(value_) : empty;
}

const Setting& Setting::operator[](std::string_view key) const {
  static const Setting unset;
  if (!is<Table>()) return unset;
  const auto member = std::ranges::find(table(), key, &Table::value_type::first);
  return member == table().end() ? unset : member->second;
}

void Setting::set(std::string_view key, Setting value) {
  if (!is_set()) value_ = Table{};
  auto& members = std::get<Table>(value_);
  const auto member = std::ranges::find(members, key, &Table::value_type::first);
  if (member == members.end()) {
    members.emplace_back(key, std::move(value));
  } else {
    member->second = std::move(value);
  }
}

bool Setting::operator==(const Setting& other) const {
  // The order in which keys were written means nothing.
  if (is<Table>() && other.is<Table>()) return std::ranges::is_permutation(table(), other.table());
  return value_ == other.value_;
}

std::string text_or_empty(const Setting& setting) {
  return setting.is<std::string>() ? setting.text() : "";
}

}  // namespace penstock
