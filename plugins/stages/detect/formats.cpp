#include "plugins/stages/detect/formats.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "pipeline/api/log.hpp"
#include "plugins/models/families/export.hpp"
#include "plugins/models/families/family.hpp"
#include "plugins/models/tensors.hpp"

namespace penstock {
namespace {

using kernels::Activation;
using kernels::Head;

struct HeadFormat {
  const char* name;
  const char* outputs;
  heads::Reader read;
};

constexpr std::array<HeadFormat, 5> kFormats{{
    {"yolov8", "[B, 4 + classes, N]", heads::yolov8},
    {"yolov5", "[B, N, 5 + classes] with boxes in pixels", heads::yolov5},
    {"boxes", "[B, N, 6]", heads::boxes},
    {"ssd", "[B, N, classes] and [B, N, 4]", heads::ssd},
    {"detr", "[B, N, classes] and [B, N, 4], or [B, N, 4 + classes]", heads::detr},
}};

/// Outputs of one shape mean different things in different families, so no refusal names another.
constexpr const char* kAskForFamily =
    R"(; set "family" on its infer stage, or the "format" that its makers describe)";

HeadForm form_by_format(const std::string& name, const Shape& input) {
  const HeadFormat& format =
      name.empty() ? kFormats.front() : *std::ranges::find(kFormats, name, &HeadFormat::name);
  std::optional<HeadForm> form = format.read(input, {});
  // Few candidates with very many classes are far more likely to be the other way round.
  const bool is_doubtful = form && name.empty() && form->head.scores.count >= 96 &&
                           form->head.scores.count > form->head.candidates;
  if (!form || is_doubtful) {
    throw SettingError("format", concat(name.empty() ? "is not set, so the model must give "
                                                     : concat('"', name, "\" reads "),
                                        format.outputs, ", but ", name.empty() ? "it" : "the model",
                                        " gives ", describe(input), kAskForFamily));
  }
  form->is_distinct = false;
  return *form;
}

HeadForm form_by_family(const Export& known, const std::string& format, const Shape& input) {
  if (known.task == Export::Task::other) {
    throw SettingError("inputs", "the model's file says that it is no detector");
  }
  const std::string_view family = known.family->name;
  for (const heads::Reader read : known.family->forms) {
    const std::optional<HeadForm> form = read(input, known);
    if (!form) continue;
    if (format.empty() || format == form->format) return *form;
    throw SettingError("format", concat('"', format, "\" would misread this model of the family \"",
                                        family, "\"; leave it out"));
  }
  // A family's head may have been rearranged, or its form may be one that a shape does not tell.
  // Its pictures would not suit a model of quite another kind, though.
  const bool is_other_kind = family.starts_with("yolo") && (format == "detr" || format == "ssd");
  if (!format.empty() && !is_other_kind && known.task == Export::Task::boxes) {
    return form_by_format(format, input);
  }
  throw SettingError("inputs", concat("the model gives ", describe(input),
                                      ", which cannot be read for certain as the family \"", family,
                                      "\"; check \"family\" on its infer stage"));
}

/// For outputs that a family may have in two meanings.
void check_unambiguous(const Export& known, const Head& head, std::size_t labels,
                       Activation chosen) {
  const bool may_end_in_nothing =
      head.activation == Activation::automatic && chosen == Activation::automatic;
  if (may_end_in_nothing && head.scores.count > 1 && std::cmp_equal(labels, head.scores.count)) {
    throw SettingError(
        "labels",
        R"(also names the last score, which in DETR is "no object"; leave that out, or if it is a class, set activation = "sigmoid")");
  }
  constexpr int kOfAPersonsPose = 1 + 17 * 3;
  if (known.family->name == "yolov8" && labels == 0 && head.scores.count == kOfAPersonsPose) {
    throw SettingError(
        "labels",
        "must be set, since these may also be the keypoints of a file that has lost its metadata");
  }
}

/// Sets the activation, and which scores are of classes.
void choose_scores(HeadForm& form, Activation chosen, std::size_t labels, bool are_given) {
  Head& head = form.head;
  // The first DETR takes a softmax over one more than it has classes, the last for "no object". Its
  // successors take a sigmoid of each class.
  const bool is_detr = head.activation == Activation::automatic;
  const auto named = static_cast<int>(labels);
  if (chosen != Activation::automatic) {
    head.activation = chosen;
  } else if (is_detr) {
    const bool all_are_classes = head.scores.count == 1 || head.scores.count == named;
    head.activation = all_are_classes ? Activation::sigmoid : Activation::softmax;
  }
  const bool ends_in_nothing = is_detr && head.activation == Activation::softmax;
  head.classes = head.scores.count - head.first_class - (ends_in_nothing ? 1 : 0);
  // A list that lacks more than one name is probably of other classes, unless it is the file's own.
  if (form.has_spare_scores && named > 0 && (!are_given || named == head.classes - 1)) {
    head.classes = std::min(head.classes, named);
  }
}

}  // namespace

Param format_param() {
  std::vector<std::string> names;
  names.reserve(kFormats.size());
  for (const HeadFormat& format : kFormats) names.emplace_back(format.name);
  return Param::choice("format",
                       "How the model's outputs hold boxes and scores. By default as its family "
                       "has them, or with no family, `yolov8`.",
                       names);
}

HeadReading plan_decoding(const Setting& params, const Shape& input) {
  if (input.width == 0) {
    throw SettingError("inputs", "detect needs a model that reads pictures, not samples");
  }
  const std::string format = text_or_empty(params["format"]);
  const auto* known = std::any_cast<Export>(&input.meaning);
  HeadForm form = known ? form_by_family(*known, format, input) : form_by_format(format, input);
  Head& head = form.head;
  head.width = static_cast<int>(input.width);
  head.height = static_cast<int>(input.height);
  if (form.in_fractions) {
    head.unit_x = static_cast<float>(input.width);
    head.unit_y = static_cast<float>(input.height);
  }

  Labels labels = given_labels(params);
  const bool are_given = !labels.empty();
  if (!are_given) labels = input.labels;
  if (known) check_unambiguous(*known, head, labels.size(), activation_of(params));
  choose_scores(form, activation_of(params), labels.size(), are_given);
  HeadReading reading{.head = head, .labels = labels, .is_named = !labels.empty()};
  if (form.is_distinct) reading.iou = 1;
  if (head.label.count > 0) return reading;

  if (!reading.is_named) labels = numbered_labels(head.scores.count);
  if (std::ssize(labels) == head.scores.count) {  // With any name for the background.
    labels.erase(labels.begin(), labels.begin() + head.first_class);
    labels.resize(head.classes);
  }
  reading.labels = labels;
  if (std::ssize(labels) == head.classes) return reading;
  throw SettingError(
      "labels", concat(are_given ? "has " : "is not set, and the model has ", labels.size(),
                       " names, but ", describe(input), " as ", known ? "family" : "format", " \"",
                       known ? known->family->name : form.format, "\" has ", head.classes,
                       head.classes == 1 ? " class" : " classes"));
}

}  // namespace penstock
