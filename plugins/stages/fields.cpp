#include "plugins/stages/fields.hpp"

#include <utility>

#include "pipeline/api/source.hpp"
#include "plugins/models/labels.hpp"

namespace penstock {
namespace {

using Members = std::vector<Fields::Member>;

Fields numbers(std::initializer_list<const char*> keys, Members others = {}) {
  for (const char* key : keys) others.push_back({key, Fields::number()});
  return Fields::table(std::move(others));
}

Fields objects_record(Fields label) {
  const Fields object =
      numbers({"score"}, {{"box", Fields::list(Fields::number(), 4)}, {"label", std::move(label)}});
  return numbers({"width", "height", "omitted"}, {{"objects", Fields::list(object)}});
}

/// A source that names its channels names them all.
Fields channels_of(const FieldsContext& context, const Fields& channel) {
  if (context.is_any_source) return Fields::list(channel.with({"name"}, Fields::text()));
  const auto names = context.channel_names;
  if (names.empty()) return Fields::list(channel);
  return Fields::list(channel.with({"name"}, Fields::text({names.begin(), names.end()})),
                      names.size());
}

/// A stage's `own` reasons, and those with which all that is open ends when a source goes.
Fields end_reasons(std::vector<std::string> own) {
  own.emplace_back("removed");
  for (int state = 0; state <= static_cast<int>(SourceState::stopped); ++state) {
    if (state == static_cast<int>(SourceState::up)) continue;
    own.emplace_back(name_of(static_cast<SourceState>(state)));
  }
  return Fields::text(std::move(own));
}

/// What a stage writes that copies the text of `found`.
Fields text_of(const Fields& found) {
  std::vector<Fields> texts;
  for (const Fields* form : found.forms()) {
    texts.push_back(form->type == Fields::Type::text ? *form : Fields::text());
  }
  return Fields::either(std::move(texts));
}

Fields cropped_with(const FieldsContext& context, const std::vector<std::string>& steps,
                    const Fields& value) {
  return context.inputs.front().with(steps, value).with({"uncropped"}, Fields::number());
}

Fields directions_of(const FieldsContext& context) {
  if (context.is_any_source) return Fields::text();
  std::vector<std::string> names;
  for (const Setting& line : context.params["lines"].list()) {
    for (const char* key : {"to_left", "to_right"})
      names.push_back(line[key].is_set() ? line[key].text() : key);
  }
  return Fields::text(std::move(names));
}

/// For a field that comes with a `per_source` parameter.
Fields if_set(const FieldsContext& context, std::string_view param, Fields field) {
  return context.is_any_source || context.params[param].is_set() ? std::move(field)
                                                                 : Fields::nothing();
}

/// Any text, unless the classes have names.
Fields class_label(const FieldsContext& context) {
  Labels labels = given_labels(context.params);
  if (labels.empty()) labels = context.shapes.front().labels;
  return labels.empty() ? Fields::text() : Fields::text(std::move(labels));
}

Fields with_settling(const Fields& record) {
  return record.with({"settling"}, Fields::mark()).with({"rising"}, Fields::number());
}

std::size_t length_in(const FieldsContext& context, std::string_view param) {
  return static_cast<std::size_t>(context.params[param].integer());
}

}  // namespace

Fields classify_fields(const FieldsContext& context) {
  const Fields ranked = numbers({"score"}, {{"label", class_label(context)}});
  const bool is_multi_label = context.params["multi_label"].boolean();
  if (context.shapes.front().is_per_object) {
    return cropped_with(context, {"objects", "*", "attributes", std::string(context.stage)},
                        is_multi_label ? Fields::list(ranked) : ranked);
  }
  const std::size_t most = is_multi_label ? Fields::kAnyLength : length_in(context, "top");
  Fields one = Fields::table({{"classes", Fields::list(ranked, most)}});
  const bool is_of_picture = context.shapes.front().width > 0;
  if (is_of_picture) return one;
  return Fields::either({one, Fields::table({{"channels", channels_of(context, one)}})});
}

Fields count_fields(const FieldsContext& context) {
  const Fields label = text_of(context.inputs.front().at({"objects", "*", "label"}));
  const Fields object = context.inputs.front().at({"objects", "*"});
  const Fields event =
      numbers({"track", "score"}, {{"label", label.is_nothing() ? Fields::text() : label},
                                   {"box", Fields::list(Fields::number(), 4)},
                                   {"attributes", object.at({"attributes"})},
                                   {"speed_m_s", object.at({"speed_m_s"})}});
  std::vector<Fields> forms;
  if (const Fields line = context.name_in("lines"); !line.is_nothing()) {
    forms.push_back(event.with({"event"}, Fields::text({"cross"}))
                        .with({"line"}, line)
                        .with({"direction"}, directions_of(context)));
  }
  if (const Fields zone = context.name_in("zones"); !zone.is_nothing()) {
    const Fields visit = numbers({"dwell_s", "occupancy"}, event.members).with({"zone"}, zone);
    forms.push_back(visit.with({"event"}, Fields::text({"enter"})));
    forms.push_back(visit.with({"event"}, Fields::text({"leave"}))
                        .with({"reason"}, end_reasons({"left", "lost", "restarted"})));
  }
  return Fields::either(std::move(forms));
}

// A class that has no name goes by its number, so the labels are no closed set.
Fields detect_fields(const FieldsContext& context) {
  Fields fields = objects_record(Fields::text());
  // Only the reading of a family gives more than boxes.
  if (!context.shapes.front().meaning.has_value()) return fields;
  return fields.with({"objects", "*", "keypoints"}, Fields::list(Fields::list(Fields::number(), 3)))
      .with({"objects", "*", "polygon"}, Fields::list(Fields::list(Fields::number(), 2)));
}

// Conditions and rules cannot read the packed form.
Fields embed_fields(const FieldsContext& context) {
  if (!context.params["in_json"].boolean())
    return context.inputs.front().with({"uncropped"}, Fields::number());
  return cropped_with(context, {"objects", "*", "embedding"}, Fields::list(Fields::number()));
}

Fields image_stats_fields(const FieldsContext& context) {
  return numbers({"width", "height", "sharpness", "change"},
                 {{"mean", Fields::list(Fields::number(), context.shapes.front().channels())}});
}

Fields motion_fields(const FieldsContext& /*context*/) {
  return objects_record(Fields::text({"motion"})).with({"fraction"}, Fields::number());
}

Fields signal_stats_fields(const FieldsContext& context) {
  const Fields channel = numbers(
      {"mean", "rms", "peak", "crest", "kurtosis", "non_finite", "held"},
      {{"level_db", if_set(context, "db_reference", Fields::number())}, {"stuck", Fields::mark()}});
  return with_settling(numbers({"samples"}, {{"channels", channels_of(context, channel)}}));
}

Fields spectrum_fields(const FieldsContext& context) {
  Fields bands = Fields::table({});
  if (context.params["bands"].is<std::string>()) {
    bands = Fields::map(Fields::number());
  } else if (const Fields name = context.name_in("bands"); name.values) {
    for (const std::string& key : *name.values) bands.members.push_back({key, Fields::number()});
  } else if (!name.is_nothing()) {
    bands = Fields::map(Fields::number());
  }
  const Fields peak = numbers({"hz", "amplitude", "rf_hz"},
                              {{"order", if_set(context, "shaft_hz", Fields::number())}});
  const bool has_psd = context.params["psd"].boolean();
  const Fields channel =
      numbers({"non_finite", "held"},
              {{"peaks", Fields::list(peak, length_in(context, "peaks"))},
               {"bands", bands},
               {"bands_db", if_set(context, "db_reference", bands)},
               {"stuck", Fields::mark()},
               {"psd", has_psd ? Fields::list(Fields::number()) : Fields::nothing()}});
  return with_settling(
      numbers({"bin_hz", "segments", "padding"}, {{"channels", channels_of(context, channel)}}));
}

Fields track_fields(const FieldsContext& context) {
  Fields fields = context.inputs.front()
                      .with({"objects", "*", "track"}, Fields::number())
                      .with({"objects", "*", "first_box"}, Fields::list(Fields::number(), 4))
                      .with({"hidden"}, Fields::list(Fields::number()))
                      .with({"omitted"}, Fields::number());
  if (!context.is_any_source && !context.params["ground"].is_set()) return fields;
  return fields.with({"objects", "*", "position_m"}, Fields::list(Fields::number(), 2))
      .with({"objects", "*", "speed_m_s"}, Fields::number());
}

Fields trigger_fields(const FieldsContext& context) {
  const Fields rule = context.name_in("rules");
  if (rule.is_nothing()) return Fields::nothing();
  const Fields read = Fields::either({context.inputs.begin(), context.inputs.end()});
  const Fields alarm = numbers(
      {"value"}, {{"rule", rule}, {"zone", text_of(read.at({"zone"}))}, {"field", Fields::text()}});
  return Fields::either({alarm.with({"event"}, Fields::text({"start"}))
                             .with({"reason"}, Fields::text({"above", "below"})),
                         alarm.with({"event"}, Fields::text({"end"}))
                             .with({"reason"}, end_reasons({"cleared", "absent", "stuck"}))});
}

}  // namespace penstock
