#include "pipeline/api/data.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace penstock {
namespace {

template <class T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

std::size_t body_bytes(ValueType type, const std::byte* body) {
  switch (type) {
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
      return sizeof(std::uint32_t) + load<std::uint32_t>(body);
  }
}

bool has_members(ValueType type) {
  return type == ValueType::list || type == ValueType::table;
}

Value step(Value from, std::string_view part) {
  if (from.type() != ValueType::list) return from[part];
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
  return error == std::errc{} && end == part.data() + part.size() ? from.at(index) : Value();
}

}  // namespace

std::string_view Value::key() const {
  if (!at_) return {};
  return {reinterpret_cast<const char*>(at_ + 3), load<std::uint16_t>(at_ + 1)};
}

const std::byte* Value::body() const {
  return at_ + 3 + load<std::uint16_t>(at_ + 1);
}

bool Value::boolean() const {
  return type() == ValueType::boolean && load<bool>(body());
}

std::int64_t Value::integer() const {
  return type() == ValueType::integer ? load<std::int64_t>(body()) : 0;
}

double Value::number() const {
  if (type() == ValueType::real32) return load<float>(body());
  if (type() == ValueType::real64) return load<double>(body());
  return static_cast<double>(integer());
}

std::string_view Value::text() const {
  if (type() != ValueType::text) return {};
  return {reinterpret_cast<const char*>(body() + sizeof(std::uint32_t)),
          load<std::uint32_t>(body())};
}

Value::Iterator Value::begin() const {
  return Iterator(has_members(type()) ? body() + sizeof(std::uint32_t) : nullptr);
}

Value::Iterator Value::end() const {
  return Iterator(has_members(type()) ? body() + body_bytes(type(), body()) : nullptr);
}

std::size_t Value::size() const {
  return static_cast<std::size_t>(std::ranges::distance(begin(), end()));
}

Value Value::operator[](std::string_view name) const {
  if (type() != ValueType::table) return {};
  for (const Value member : *this) {
    if (member.key() == name) return member;
  }
  return {};
}

Value Value::at(std::size_t index) const {
  for (const Value member : *this) {
    if (index-- == 0) return member;
  }
  return {};
}

Value Value::find(std::string_view path) const {
  const std::size_t dot = path.find('.');
  const Value next = step(*this, path.substr(0, dot));
  return dot == std::string_view::npos ? next : next.find(path.substr(dot + 1));
}

std::span<const std::byte> Value::bytes() const {
  if (!at_) return {};
  return {at_, body() + body_bytes(type(), body())};
}

void DataWriter::make_room(std::size_t needed, std::string_view key) {
  if (key.size() > kMaxKeyBytes) throw std::length_error("a record's key is over 65,535 bytes");
  buffer_.resize(std::max({needed, 2 * buffer_.size(), std::size_t{4096}}));
}

void DataWriter::put_text(std::string_view key, std::string_view text) {
  const auto size = static_cast<std::uint32_t>(text.size());
  std::byte* body = start(ValueType::text, key, sizeof size + size);
  std::memcpy(body, &size, sizeof size);
  text.copy(reinterpret_cast<char*>(body + sizeof size), size);
}

void DataWriter::put_copy(std::string_view key, Value value) {
  const auto whole = value.bytes();
  const auto body = whole.empty() ? whole : whole.subspan(3 + value.key().size());
  // Not `ranges::copy`, which g++ 12 does a byte at a time.
  std::copy(body.begin(), body.end(), start(value.type(), key, body.size()));
}

}  // namespace penstock
