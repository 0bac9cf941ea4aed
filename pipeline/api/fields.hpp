#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/setting.hpp"
#include "pipeline/api/shape.hpp"

namespace penstock {

/// What the `data` of records, or a value in it, can be. The service refuses a rule or a condition
/// that nothing here could satisfy. So a declaration may allow too much, but never too little. A
/// member need not be in every record.
///
///     Fields::table({{"event", Fields::text({"start", "end"})}, {"value", Fields::number()}})
struct Fields {
  enum class Type : std::uint8_t {
    anything,
    number,
    text,
    boolean,
    mark,
    list,
    table,
    map,
    either
  };
  struct Member;

  static constexpr std::size_t kAnyLength = std::numeric_limits<std::size_t>::max();

  /// Every path into it is accepted.
  static Fields anything();
  /// No value at all, such as the records of a stage that gives none.
  static Fields nothing();
  static Fields number();
  static Fields text();
  /// Text that is one of `values`.
  static Fields text(std::vector<std::string> values);
  static Fields boolean();
  /// True where it is present, and never false.
  static Fields mark();
  /// An element that is a table with a text `name` also goes by that name in a field path.
  static Fields list(Fields element, std::size_t max_length = kAnyLength);
  static Fields table(std::vector<Member> members);
  /// A table with any keys.
  static Fields map(Fields value);
  /// Any one of `forms`. Conditions that hold together must all fit the same form of record.
  static Fields either(std::vector<Fields> forms);

  /// A copy with `value` at the end of `steps`, in place of what was there. `*` steps into a list
  /// or a map, and missing tables are made. What may be anything stays so.
  ///
  ///     input.with({"objects", "*", "track"}, Fields::number())
  Fields with(const std::vector<std::string>& steps, const Fields& value) const;
  /// What lies at the end of such `steps`, in all forms. It may be `nothing`.
  Fields at(const std::vector<std::string>& steps) const;

  /// The forms of an `either`, or else only this one. They live as long as this object.
  std::vector<const Fields*> forms() const;
  bool is_nothing() const;
  bool operator==(const Fields& other) const;

  Type type = Type::anything;
  /// A table's members. Without keys: the element of a list or a map, or the forms of an `either`.
  std::vector<Member> members;
  std::optional<std::vector<std::string>> values;  ///< Of text. Null if it may be any.
  std::size_t max_length = kAnyLength;             ///< Of a list.
};

struct Fields::Member {
  std::string key;
  Fields value;
};

/// What a stage's fields may depend on, for one source. Its views last for the call.
struct FieldsContext {
  std::string_view stage;  ///< Its name.
  const Setting& params;   ///< With the source's overrides in it.
  /// Of each input. A stage that gives no records and declares no fields hands on those of its
  /// inputs, so a stage behind a model sees the records that the model's rows came from.
  std::span<const Fields> inputs;
  std::span<const Shape> shapes;  ///< Of each input.
  std::span<const std::string> channel_names;
  /// It stands for sources that are not known yet, such as those that are added over HTTP. Their
  /// channels may have any names, and their `per_source` parameters any values.
  bool is_any_source = false;

  /// The text that is the `name` of a table in the `per_source` list `param`. It is `nothing` if
  /// the list is empty.
  Fields name_in(std::string_view param) const;
};

}  // namespace penstock
