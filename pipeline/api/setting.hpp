#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace penstock {

/// A configuration value, free of the syntax that it was written in. Plugins get theirs checked
/// and with defaults filled in, so they read them without further tests; an accessor of the wrong
/// type throws `std::bad_variant_access`.
class Setting {
 public:
  using List = std::vector<Setting>;
  /// In the order written.
  using Table = std::vector<std::pair<std::string, Setting>>;

  // NOLINTBEGIN(google-explicit-constructor): a literal is a setting.
  Setting() = default;
  Setting(bool value) : value_(value) {}
  Setting(int value) : value_(std::int64_t{value}) {}
  Setting(std::int64_t value) : value_(value) {}
  Setting(double value) : value_(value) {}
  Setting(const char* value);
  Setting(std::string value);
  Setting(List value);
  Setting(Table value);
  // NOLINTEND(google-explicit-constructor)

  // Out of line, since inlining them makes every type's declaration slow to compile.
  Setting(const Setting&);
  Setting(Setting&&) noexcept;
  Setting& operator=(const Setting&);
  Setting& operator=(Setting&&) noexcept;
  ~Setting();

  /// T is bool, std::int64_t, double, std::string, List or Table.
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }
  bool is_set() const { return !is<std::monostate>(); }

  bool boolean() const { return std::get<bool>(value_); }
  std::int64_t integer() const { return std::get<std::int64_t>(value_); }
  /// Takes a whole number too.
  double real() const;
  const std::string& text() const { return std::get<std::string>(value_); }
  /// Empty if the setting is not set.
  const List& list() const;
  /// Empty if the setting is not set.
  const Table& table() const;

  /// A table's member, or a setting that is not set.
  const Setting& operator[](std::string_view key) const;
  /// Adds or replaces a member. A setting that is not set becomes a table.
  void set(std::string_view key, Setting value);

  /// Lines play no part.
  bool operator==(const Setting& other) const;

  /// Where it was written; 0 for a default.
  std::uint32_t line = 0;

 private:
  std::variant<std::monostate, bool, std::int64_t, double, std::string, List, Table> value_;
};

/// For an optional text. Empty if `setting` is not set, or is something else.
std::string text_or_empty(const Setting& setting);

/// Thrown by a plugin whose parameters are each in range but do not work together.
class SettingError : public std::runtime_error {
 public:
  SettingError(std::string parameter, const std::string& message)
      : std::runtime_error(message), key(std::move(parameter)) {}

  std::string key;
};

}  // namespace penstock
