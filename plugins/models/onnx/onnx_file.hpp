#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "plugins/models/onnx/constant.hpp"

namespace penstock {

/// A model as it was when it was read, with its external data taken in. Nothing refers to the files
/// afterwards, so they may be overwritten. An input that only describes the picture is worked out
/// within the model.
class OnnxFile {
 public:
  struct Input {
    OnnxType type = OnnxType::f32;
    Dims dims;
  };

  /// Throws `ModelError`.
  explicit OnnxFile(const std::string& path);

  const std::string& path() const { return path_; }
  /// A `ModelProto`.
  const std::string& bytes() const { return bytes_; }
  /// Its first, as it is declared.
  const Input& input() const { return input_; }
  /// Likewise.
  const Dims& output_dims() const { return output_dims_; }
  /// Empty if there is none under `key`.
  std::string metadata(const std::string& key) const;
  /// Whether it has a `NonMaxSuppression`.
  bool suppresses() const { return suppresses_; }
  /// Whether most of its weights are f16.
  bool is_in_halves() const { return is_in_halves_; }
  /// Whether an output comes from a sigmoid or a softmax.
  bool is_activated(const std::string& output) const { return activated_.contains(output); }
  /// Whether none of its files has been written or replaced since.
  bool is_current() const;

 private:
  std::string path_;
  std::string bytes_;
  Input input_;
  Dims output_dims_;
  std::map<std::string, std::string> metadata_;
  bool suppresses_ = false;
  bool is_in_halves_ = false;
  std::set<std::string> activated_;
  std::map<std::string, std::string> stamps_;  ///< By path.
};

/// The files that hold a model's external data. None if the model cannot be read.
std::vector<std::string> data_files_of(const std::string& path);

}  // namespace penstock
