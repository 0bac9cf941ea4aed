#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace penstock::cudnn {

/// By signature.
using SavedPlans = std::map<std::string, std::vector<std::uint8_t>>;

/// The plans that were chosen for one model, card and version of cuDNN, in `plans/` of a
/// `state_dir`. It only saves time, so what goes wrong with it is logged and nothing throws.
///
/// The file is a line with its format's version and a SHA-256 of the rest, which is CBOR.
class PlanFile {
 public:
  /// With no `state_dir` it keeps nothing.
  PlanFile(const std::string& state_dir, const std::string& model_bytes, const std::string& card,
           const std::string& library);

  const std::filesystem::path& path() const { return path_; }

  /// None if it is missing, damaged or for something else.
  SavedPlans read() const;
  /// Also deletes the files of other models that have long not been used, past a few.
  void write(const SavedPlans& plans) const;

 private:
  std::string purpose_;
  std::filesystem::path path_;
};

}  // namespace penstock::cudnn
