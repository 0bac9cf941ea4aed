#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <span>
#include <string_view>
#include <vector>

// A record's `data`: a tree of typed values in one flat run of bytes. Writing it allocates nothing
// once the buffer has grown, and it holds no pointers, so it crosses threads by one memcpy.
//
// Each value is its type (1 byte), its key's length (2), its key, then its body. A body of varying
// size starts with that size (4). The layout never leaves the process.

namespace penstock {

enum class ValueType : std::uint8_t {
  none,
  boolean,
  integer,
  real32,  ///< Kept apart so that a sink can print 0.1f as 0.1.
  real64,
  text,
  list,
  table,
  floats,  ///< Packed numbers for later stages, such as an embedding. JSON leaves them out.
};

/// A view of one value, valid as long as the bytes under it. Asking for what is not there gives a
/// value of type `none`, zero or empty text, so that lookups can be chained.
class Value {
 public:
  class Iterator;

  Value() = default;
  explicit Value(const std::byte* encoded) : at_(encoded) {}

  ValueType type() const { return at_ ? static_cast<ValueType>(*at_) : ValueType::none; }
  explicit operator bool() const { return type() != ValueType::none; }
  bool is_number() const { return type() >= ValueType::integer && type() <= ValueType::real64; }

  /// Empty for an element of a list.
  std::string_view key() const;
  bool boolean() const;
  std::int64_t integer() const;
  /// Any of the three numeric types.
  double number() const;
  std::string_view text() const;
  /// Replaces `numbers` with those of `floats`, or of a list.
  void read_floats(std::vector<float>& numbers) const;

  // The members of a list or table. Lookups are linear.
  Iterator begin() const;
  Iterator end() const;
  std::size_t size() const;
  Value operator[](std::string_view name) const;
  Value at(std::size_t index) const;
  /// Follows keys and list indexes joined by dots, such as `channels.0.rms`.
  Value find(std::string_view path) const;

  /// The whole encoding, key included.
  std::span<const std::byte> bytes() const;

 private:
  template <class T>
  static T load(const std::byte* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
  }

  bool has_members() const { return type() == ValueType::list || type() == ValueType::table; }
  const std::byte* body() const;
  std::size_t body_bytes() const;

  const std::byte* at_ = nullptr;
};

class Value::Iterator {
 public:
  using value_type = Value;
  using difference_type = std::ptrdiff_t;

  Iterator() = default;
  explicit Iterator(const std::byte* at) : at_(at) {}

  Value operator*() const { return Value(at_); }
  Iterator& operator++() {
    at_ += Value(at_).bytes().size();
    return *this;
  }
  Iterator operator++(int) {
    const Iterator before = *this;
    ++*this;
    return before;
  }
  bool operator==(const Iterator&) const = default;

 private:
  const std::byte* at_ = nullptr;
};

// Inline, since a stage calls these hundreds of times for each record.

inline std::string_view Value::key() const {
  if (!at_) return {};
  return {reinterpret_cast<const char*>(at_ + 3), load<std::uint16_t>(at_ + 1)};
}

inline const std::byte* Value::body() const {
  return at_ + 3 + load<std::uint16_t>(at_ + 1);
}

inline bool Value::boolean() const {
  return type() == ValueType::boolean && load<bool>(body());
}

inline std::int64_t Value::integer() const {
  return type() == ValueType::integer ? load<std::int64_t>(body()) : 0;
}

inline double Value::number() const {
  if (type() == ValueType::real32) return load<float>(body());
  if (type() == ValueType::real64) return load<double>(body());
  return static_cast<double>(integer());
}

inline std::string_view Value::text() const {
  if (type() != ValueType::text) return {};
  return {reinterpret_cast<const char*>(body() + sizeof(std::uint32_t)),
          load<std::uint32_t>(body())};
}

inline Value::Iterator Value::begin() const {
  return Iterator(has_members() ? body() + sizeof(std::uint32_t) : nullptr);
}

inline Value::Iterator Value::end() const {
  return Iterator(has_members() ? body() + body_bytes() : nullptr);
}

inline Value Value::operator[](std::string_view name) const {
  if (type() != ValueType::table) return {};
  for (const Value member : *this) {
    if (member.key() == name) return member;
  }
  return {};
}

inline std::span<const std::byte> Value::bytes() const {
  if (!at_) return {};
  return {at_, body() + body_bytes()};
}

inline std::size_t Value::body_bytes() const {
  switch (type()) {
    case ValueType::none:
      return 0;
    case ValueType::boolean:
      return sizeof(bool);
    case ValueType::real32:
      return sizeof(float);
    case ValueType::integer:
    case ValueType::real64:
      return sizeof(double);
    default:
      return sizeof(std::uint32_t) + load<std::uint32_t>(body());
  }
}

/// Appends values to a buffer of its own. Members of a table take a key, those of a list none.
class DataWriter {
 public:
  static constexpr std::size_t kMaxDepth = 16;
  static constexpr std::size_t kMaxKeyBytes = 0xffff;

  template <class T>
  void add(std::string_view key, const T& value) {
    if constexpr (std::same_as<T, bool>) {
      put(ValueType::boolean, key, value);
    } else if constexpr (std::integral<T>) {
      put(ValueType::integer, key, static_cast<std::int64_t>(value));
    } else if constexpr (std::same_as<T, float>) {
      put(ValueType::real32, key, value);
    } else if constexpr (std::same_as<T, double>) {
      put(ValueType::real64, key, value);
    } else if constexpr (std::same_as<T, Value>) {
      put_copy(key, value);
    } else {
      put_text(key, value);
    }
  }

  template <class T>
  void push(const T& value) {
    add({}, value);
  }

  void add_floats(std::string_view key, std::span<const float> numbers);

  void open_table(std::string_view key = {}) { open(ValueType::table, key); }
  void open_list(std::string_view key = {}) { open(ValueType::list, key); }
  /// Ends the innermost open list or table.
  void close() {
    const std::size_t at = open_.at(depth_ - 1);
    const auto size = static_cast<std::uint32_t>(used_ - at - sizeof(std::uint32_t));
    std::memcpy(&buffer_[at], &size, sizeof size);
    --depth_;
  }
  void close_all() {
    while (depth_ > 0) close();
  }

  /// Keeps the memory.
  void clear() { used_ = depth_ = 0; }
  bool empty() const { return used_ == 0; }
  void reserve(std::size_t bytes) { make_room(bytes, {}); }

  /// The bytes written so far. Between top-level values, that is a place for the next two.
  std::size_t size() const { return used_; }
  std::span<const std::byte> bytes() const { return {buffer_.data(), used_}; }
  /// Takes back all that was written from there on.
  void truncate(std::size_t place) {
    used_ = place;
    depth_ = 0;
  }
  Value::Iterator at(std::size_t place) const { return Value::Iterator(buffer_.data() + place); }

  // The top-level values written so far, once all are closed. Further writes invalidate them.
  Value::Iterator begin() const { return Value::Iterator(buffer_.data()); }
  Value::Iterator end() const { return Value::Iterator(buffer_.data() + used_); }

 private:
  /// Writes type and key, and returns the room for the body.
  std::byte* start(ValueType type, std::string_view key, std::size_t body_bytes) {
    const std::size_t needed = used_ + 3 + key.size() + body_bytes;
    if (needed > buffer_.size() || key.size() > kMaxKeyBytes) make_room(needed, key);
    std::byte* at = buffer_.data() + used_;
    const auto key_bytes = static_cast<std::uint16_t>(key.size());
    *at = static_cast<std::byte>(type);
    std::memcpy(at + 1, &key_bytes, sizeof key_bytes);
    if (!key.empty()) std::memcpy(at + 3, key.data(), key.size());
    used_ = needed;
    return at + 3 + key.size();
  }

  template <class T>
  void put(ValueType type, std::string_view key, T value) {
    std::memcpy(start(type, key, sizeof value), &value, sizeof value);
  }

  void open(ValueType type, std::string_view key) {
    put(type, key, std::uint32_t{0});
    open_.at(depth_) = used_ - sizeof(std::uint32_t);
    ++depth_;
  }

  void make_room(std::size_t needed, std::string_view key);
  void put_text(std::string_view key, std::string_view text);
  /// `value` must not lie in this writer.
  void put_copy(std::string_view key, Value value);

  std::vector<std::byte> buffer_;
  std::size_t used_ = 0;
  std::array<std::size_t, kMaxDepth> open_{};
  std::size_t depth_ = 0;
};

}  // namespace penstock
