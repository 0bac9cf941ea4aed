#include "pipeline/api/data.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace penstock {
namespace {

Value step(Value from, std::string_view part) {
  if (from.type() != ValueType::list) return from[part];
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
  return error == std::errc{} && end == part.data() + part.size() ? from.at(index) : Value();
}

}  // namespace

std::size_t Value::size() const {
  return static_cast<std::size_t>(std::ranges::distance(begin(), end()));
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

void Value::read_floats(std::vector<float>& numbers) const {
  numbers.clear();
  for (const Value element : *this) numbers.push_back(static_cast<float>(element.number()));
  if (type() != ValueType::floats) return;
  numbers.resize(load<std::uint32_t>(body()) / sizeof(float));
  const std::span to = std::as_writable_bytes(std::span(numbers));
  std::copy_n(body() + sizeof(std::uint32_t), to.size(), to.data());
}

void DataWriter::add_floats(std::string_view key, std::span<const float> numbers) {
  const auto size = static_cast<std::uint32_t>(numbers.size_bytes());
  std::byte* body = start(ValueType::floats, key, sizeof size + size);
  std::memcpy(body, &size, sizeof size);
  std::copy_n(std::as_bytes(numbers).data(), size, body + sizeof size);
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
