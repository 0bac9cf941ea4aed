#include "plugins/field_path.hpp"

#include <algorithm>

namespace penstock {
namespace {

constexpr std::string_view kChannels = "channels.";
constexpr std::string_view kStuck = "stuck";

std::string_view name_in(Value parent, Value member) {
  return parent.type() == ValueType::list ? member["name"].text() : member.key();
}

/// Objects have labels too, but share them.
std::string_view class_of(Value member) {
  return member["box"] ? "" : member["label"].text();
}

Value number_for(bool truth) {
  static const DataWriter numbers = [] {
    DataWriter writer;
    writer.push(0);
    writer.push(1);
    return writer;
  }();
  return *std::next(numbers.begin(), truth ? 1 : 0);
}

/// Paths are not split up beforehand, so that a name may have dots of its own.
bool starts_with_step(std::string_view path, std::string_view step) {
  return !step.empty() && path.starts_with(step) &&
         (path.size() == step.size() || path[step.size()] == '.');
}

}  // namespace

std::string check_field_path(const Setting& path) {
  const std::string steps = '.' + path.text() + '.';
  if (steps.find("..") != std::string::npos) {
    return "must be keys and indexes joined by dots, such as channels.*.rms";
  }
  if (steps.starts_with(".data.")) return "starts inside `data`; leave that out";
  for (auto star = steps.find('*'); star != std::string::npos; star = steps.find('*', star + 1)) {
    if (steps.compare(star - 1, 3, ".*.") != 0) return "may have * only for a whole step";
  }
  return "";
}

bool FieldFinder::find(Value data, std::string_view path, const Visit& visit) {
  path_.clear();
  channel_end_ = 0;
  return walk(data, path, visit);
}

bool FieldFinder::walk(Value at, std::string_view rest, const Visit& visit) {
  const bool is_list = at.type() == ValueType::list;
  std::size_t index = 0;
  // Only the stages that count what is not finite can tell.
  if (rest == kStuck && channel_end_ + 1 == path_.size() && at["non_finite"]) {
    return enter(number_for(at[kStuck].boolean()), kStuck, 0, rest, rest.size(), visit);
  }
  if (starts_with_step(rest, "*")) {
    if (is_list && at.begin() == at.end()) return lack(at);
    bool lacks = false;
    for (const Value member : at)
      lacks |= enter(member, name_in(at, member), index++, rest, 1, visit);
    return lacks;
  }
  Value found;
  std::size_t taken = 0;
  for (const Value member : at) {  // Of `2` and `2.4GHz`, the longer is meant.
    const std::string_view name = name_in(at, member);
    if (name.size() <= taken || !starts_with_step(rest, name)) continue;
    found = member;
    taken = name.size();
  }
  if (taken > 0) return enter(found, rest.substr(0, taken), 0, rest, taken, visit);
  if (!is_list) return false;
  for (const Value member : at) {
    const std::string number = std::to_string(index);
    if (starts_with_step(rest, number))
      return enter(member, name_in(at, member), index, rest, number.size(), visit);
    ++index;
  }
  // An index is never taken for a label, which a class that has no name would match.
  const std::string_view step = rest.substr(0, rest.find('.'));
  if (step.find_first_not_of("0123456789") == std::string_view::npos) return lack(at);
  for (const Value member : at) {
    const std::string_view label = class_of(member);
    if (starts_with_step(rest, label)) return enter(member, label, 0, rest, label.size(), visit);
  }
  return lack(at);
}

bool FieldFinder::lack(Value list) {
  lacking_list_ = list.key();
  lacking_channel_ = channel_end_ > 0 ? channel_ : Value();
  return true;
}

bool FieldFinder::enter(Value member, std::string_view name, std::size_t index,
                        std::string_view rest, std::size_t taken, const Visit& visit) {
  const std::size_t parent_end = path_.size();
  const bool is_channel = path_ == kChannels;
  if (name.empty()) {
    path_ += std::to_string(index);
  } else {
    path_ += name;
  }
  if (is_channel) {
    channel_end_ = path_.size();
    channel_ = member;
  }

  bool lacks = false;
  if (taken < rest.size()) {
    path_ += '.';
    lacks = walk(member, rest.substr(taken + 1), visit);
  } else {
    Field field{.path = path_, .name = path_, .value = member};
    if (channel_end_ > 0) {
      field.of_channel = channel_;
      field.channel = field.path.substr(kChannels.size(), channel_end_ - kChannels.size());
      field.name = field.path.substr(std::min(channel_end_ + 1, path_.size()));
    }
    visit(field);
  }
  if (is_channel) channel_end_ = 0;
  path_.resize(parent_end);
  return lacks;
}

}  // namespace penstock
