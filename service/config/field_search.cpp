#include "service/config/field_search.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "pipeline/api/log.hpp"
#include "pipeline/api/param.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using Type = Fields::Type;

enum class Syntax : std::uint8_t {
  plain,
  field_path,
  /// A name that is not known is taken to be one step long, which is what a complaint should go by.
  likely_field_path,
};

std::string_view first_step(std::string_view path) {
  return path.substr(0, path.find('.'));
}

/// Finds what one path can lead to, and notes the farthest place at which it led nowhere.
class Search {
 public:
  /// `path` and `forms` must outlive this object.
  Search(Forms forms, std::string_view path, Syntax syntax) : path_(path), syntax_(syntax) {
    for (const Fields* form : forms) walk(*form, path);
  }

  const std::vector<const Fields*>& found() const { return found_; }

  /// For when nothing was found.
  std::string why_not_found() const {
    if (!miss_) return "nothing that it reads gives records";
    const std::string_view step = first_step(path_.substr(miss_->start));
    const std::string lack =
        "no record that it reads has " + in_quotes(path_.substr(0, miss_->start + step.size()));
    const std::vector<std::string> known(miss_->known.begin(), miss_->known.end());
    if (miss_->start == 0) return lack + offer(step, known, "they have");
    const std::string parent = in_quotes(path_.substr(0, miss_->start - 1));
    if (miss_->max_length && parse_number<std::size_t>(step)) {
      return concat(lack, "; ", parent, " has at most ", counted(*miss_->max_length, "element"));
    }
    if (!miss_->max_length || !known.empty()) return lack + offer(step, known, parent + " has");
    return concat(lack, "; ", parent, " is a list, so an index or * comes next");
  }

 private:
  struct Miss {
    std::size_t start = 0;  ///< Of the step in the path.
    std::set<std::string> known;
    std::optional<std::size_t> max_length;  ///< If a list is there.
  };

  void walk(const Fields& at, std::string_view rest) {
    if (at.type == Type::anything) return found_.push_back(&at);
    if (at.type == Type::either) {
      for (const Fields* form : at.forms()) walk(*form, rest);
      return;
    }
    Miss* miss = miss_at(rest);
    if (miss && at.type == Type::table) {
      for (const Fields::Member& member : at.members) miss->known.insert(member.key);
    }
    if (at.type == Type::list) return walk_list(at, rest);
    if (at.type == Type::map) return enter_by_any_name(at.members.front().value, rest);
    for (const auto& [key, value] : at.members)
      enter_by_name(value, rest, is_star(rest) ? "*" : key);
  }

  void walk_list(const Fields& list, std::string_view rest) {
    const Fields& element = list.members.front().value;
    if (Miss* miss = miss_at(rest)) {
      miss->max_length = std::max(miss->max_length.value_or(0), list.max_length);
    }
    const std::string_view step = first_step(rest);
    const auto index = is_star(rest) ? std::size_t{0} : parse_number<std::size_t>(step);
    if (index && *index < list.max_length) enter(element, rest, step.size());
    if (syntax_ == Syntax::plain || is_star(rest)) return;
    const Fields labels =
        element.at({"box"}).is_nothing() ? element.at({"label"}) : Fields::nothing();
    for (const Fields* label : labels.forms()) {
      if (label->values) enter_by_names(element, rest, *label->values);
    }
    const Fields names = element.at({"name"});
    for (const Fields* name : names.forms()) {
      if (!name->values) return enter_by_any_name(element, rest);
      enter_by_names(element, rest, *name->values);
    }
  }

  void enter_by_names(const Fields& value, std::string_view rest,
                      std::span<const std::string> names) {
    if (Miss* miss = miss_at(rest)) miss->known.insert(names.begin(), names.end());
    for (const std::string& name : names) enter_by_name(value, rest, name);
  }

  void enter_by_name(const Fields& value, std::string_view rest, std::string_view name) {
    const bool is_whole = rest.starts_with(name) && first_step(rest.substr(name.size())).empty();
    if (syntax_ == Syntax::plain ? first_step(rest) == name : is_whole) {
      enter(value, rest, name.size());
    }
  }

  void enter_by_any_name(const Fields& value, std::string_view rest) {
    const bool may_have_dots = syntax_ == Syntax::field_path && !is_star(rest);
    for (std::size_t end = rest.find('.');; end = rest.find('.', end + 1)) {
      enter(value, rest, std::min(end, rest.size()));
      if (!may_have_dots || end == std::string_view::npos) return;
    }
  }

  /// `taken` is the length of the step in `rest`.
  void enter(const Fields& value, std::string_view rest, std::size_t taken) {
    if (taken < rest.size()) return walk(value, rest.substr(taken + 1));
    std::ranges::copy(value.forms(), std::back_inserter(found_));
  }

  static bool is_star(std::string_view rest) { return first_step(rest) == "*"; }

  /// Null if the search has been farther than `rest`. It is valid until the next call.
  Miss* miss_at(std::string_view rest) {
    const std::size_t start = path_.size() - rest.size();
    if (!miss_ || miss_->start < start) miss_ = Miss{.start = start};
    return miss_->start == start ? &*miss_ : nullptr;
  }

  std::string_view path_;
  Syntax syntax_;
  std::vector<const Fields*> found_;
  std::optional<Miss> miss_;
};

bool can_hold(const Fields& field, const Setting& wanted) {
  if (field.type == Type::anything) return true;
  if (wanted.is<bool>()) {
    return field.type == Type::boolean || (field.type == Type::mark && wanted.boolean());
  }
  if (!wanted.is<std::string>()) return field.type == Type::number;
  return field.type == Type::text &&
         (!field.values || std::ranges::count(*field.values, wanted.text()) > 0);
}

const char* kind_of(const Fields& field) {
  switch (field.type) {
    case Type::number:
      return "a number";
    case Type::text:
      return "text";
    case Type::boolean:
      return "true or false";
    case Type::mark:
      return "true or absent";
    case Type::list:
      return "a list";
    default:
      return "a table";
  }
}

std::string kinds_of(Forms found) {
  std::set<std::string> kinds;
  for (const Fields* field : found) kinds.insert(kind_of(*field));
  return join(std::vector(kinds.begin(), kinds.end()), " or ");
}

}  // namespace

bool can_equal(const Fields& form, std::string_view path, const Setting& wanted) {
  const Fields* only = &form;
  const Search search({&only, 1}, path, Syntax::plain);
  return std::ranges::any_of(search.found(),
                             [&](const Fields* field) { return can_hold(*field, wanted); });
}

std::string why_never_equal(Forms forms, std::string_view path, const Setting& wanted) {
  const Search search(forms, path, Syntax::plain);
  if (search.found().empty()) return search.why_not_found();
  std::set<std::string> values;
  for (const Fields* field : search.found()) {
    if (field->values) values.insert(field->values->begin(), field->values->end());
  }
  if (wanted.is<std::string>() && !values.empty()) {
    return concat(in_quotes(path), " is never ", in_quotes(wanted.text()),
                  offer(wanted.text(), std::vector(values.begin(), values.end()), "it can be"));
  }
  const char* given = wanted.is<std::string>() ? "text" : "a number";
  if (wanted.is<bool>()) given = wanted.boolean() ? "true" : "false";
  return concat(in_quotes(path), " is ", kinds_of(search.found()), ", not ", given);
}

bool can_be_number(const Fields& form, std::string_view path) {
  const Fields* only = &form;
  const Search search({&only, 1}, path, Syntax::field_path);
  // Of the marks, only this one is also read when it is absent.
  const bool is_stuck = path.ends_with(".stuck");
  return std::ranges::any_of(search.found(), [&](const Fields* field) {
    return field->type == Type::number || field->type == Type::anything ||
           (is_stuck && field->type == Type::mark);
  });
}

std::string why_no_number(Forms forms, std::string_view path) {
  const Search search(forms, path, Syntax::likely_field_path);
  if (search.found().empty()) return search.why_not_found();
  return concat(in_quotes(path), " is ", kinds_of(search.found()), ", not a number");
}

std::string offer(std::string_view unknown, std::span<const std::string> known,
                  std::string_view lead) {
  constexpr std::size_t kMostListed = 16;
  if (std::string near = suggest(unknown, known); !near.empty() || known.empty()) return near;
  const bool is_cut = known.size() > kMostListed;
  return concat("; ", lead, ' ', join(is_cut ? known.first(kMostListed) : known, ", "),
                is_cut ? " and more" : "");
}

}  // namespace penstock
