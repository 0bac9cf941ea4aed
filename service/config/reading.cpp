#include "service/config/reading.hpp"

#include "service/config/keys.hpp"
#include "service/text.hpp"

namespace penstock {

void Reading::refuse(const Setting& where, const std::string& key, const std::string& message) {
  problems.push_back({where.line, key, message});
}

void Reading::refuse_name(const Setting& where, const std::string& key, const std::string& noun,
                          const std::string& name, std::span<const std::string> known) {
  refuse(where, key, concat("unknown ", noun, ' ', in_quotes(name), suggest(name, known)));
}

void Reading::check_name_of(const Setting& table, const std::string& key, const std::string& name) {
  if (const std::string complaint = check_name(name); !complaint.empty()) {
    refuse(table, key, complaint);
  }
}

void Reading::try_make(const Setting& params, const std::string& key,
                       const std::function<void()>& make) {
  try {
    make();
  } catch (const SettingError& error) {
    const Setting& value = params[error.key.substr(0, error.key.find_first_of(".["))];
    refuse(value.line > 0 ? value : params, error.key.empty() ? key : key + "." + error.key,
           error.what());
  } catch (const std::exception& error) {
    refuse(params, key, error.what());
  }
}

Setting Reading::check_common(std::span<const Param> common, const Setting& given,
                              const std::string& key) {
  const bool is_table = given.is<Setting::Table>();
  return checker.check(common, is_table ? members_named(common, given) : given, key);
}

Setting Reading::check_own(std::span<const Param> own, std::span<const Param> common,
                           const Setting& given, const std::string& key) {
  // An unknown key may be nearest to a common one, so their names stay, and take any value.
  std::vector<Param> all(own.begin(), own.end());
  for (const Param& param : common) all.push_back(Param::any(param.name, ""));
  return members_named(own, checker.check(all, given, key));
}

Setting Reading::members_named(std::span<const Param> params, const Setting& table) {
  Setting members{Setting::Table{}};
  members.line = table.line;
  for (const Param& param : params) {
    if (const Setting& value = table[param.name]; value.is_set()) members.set(param.name, value);
  }
  return members;
}

}  // namespace penstock
