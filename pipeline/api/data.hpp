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

/// `real32` is kept apart so that a sink can print 0.1f as 0.1.
enum class ValueType : std::uint8_t { none, boolean, integer, real32, real64, text, list, table };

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
  const std::byte* body() const;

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
