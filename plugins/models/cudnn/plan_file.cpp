#include "plugins/models/cudnn/plan_file.hpp"

#include <glib.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>

#include "pipeline/api/log.hpp"

namespace penstock::cudnn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormat = "penstock plans 1 ";
constexpr std::size_t kMostFiles = 32;

std::string digest_of(std::string_view bytes) {
  const std::unique_ptr<char, decltype(&g_free)> text(
      g_compute_checksum_for_data(G_CHECKSUM_SHA256, reinterpret_cast<const guchar*>(bytes.data()),
                                  bytes.size()),
      g_free);
  return text.get();
}

void delete_oldest(const fs::path& folder) {
  std::multimap<fs::file_time_type, fs::path, std::greater<>> files;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().extension() == ".plans") files.emplace(file.last_write_time(), file.path());
  }
  for (std::size_t newer = 0; const auto& [time, path] : files) {
    if (newer++ >= kMostFiles) fs::remove(path);
  }
}

}  // namespace

PlanFile::PlanFile(const std::string& state_dir, const std::string& model_bytes,
                   const std::string& card, const std::string& library) {
  if (state_dir.empty()) return;
  purpose_ = concat(digest_of(model_bytes), ", ", card, ", cuDNN ", library);
  path_ = fs::path(state_dir) / "plans" / (digest_of(purpose_).substr(0, 32) + ".plans");
}

SavedPlans PlanFile::read() const {
  std::ifstream file(path_, std::ios::binary);
  if (!file) return {};
  try {
    std::string first_line;
    std::getline(file, first_line);
    const std::string rest = concat(file.rdbuf());
    if (first_line != concat(kFormat, digest_of(rest))) {
      throw std::runtime_error("it is damaged, or of another format");
    }
    const auto all = nlohmann::json::from_cbor(rest);
    if (all.at("for") != purpose_) {
      throw std::runtime_error("it is for another model, card or version of cuDNN");
    }
    SavedPlans plans;
    for (const auto& [signature, plan] : all.at("plans").items()) {
      plans[signature] = plan.get_binary();
    }
    std::error_code read_only;
    fs::last_write_time(path_, fs::file_time_type::clock::now(), read_only);
    return plans;
  } catch (const std::exception& error) {
    log(LogLevel::warn, path_.string(), " is not used, so plans are chosen again: ", error.what());
    return {};
  }
}

void PlanFile::write(const SavedPlans& plans) const {
  if (path_.empty()) return;
  nlohmann::json all{{"for", purpose_}, {"plans", nlohmann::json::object()}};
  for (const auto& [signature, plan] : plans)
    all["plans"][signature] = nlohmann::json::binary(plan);
  std::string bytes;
  nlohmann::json::to_cbor(all, bytes);
  bytes.insert(0, concat(kFormat, digest_of(bytes), '\n'));
  try {
    fs::create_directories(path_.parent_path());
    GError* error = nullptr;
    if (!g_file_set_contents(path_.c_str(), bytes.data(), std::ssize(bytes), &error)) {
      const std::unique_ptr<GError, decltype(&g_error_free)> owned(error, g_error_free);
      throw std::runtime_error(error->message);
    }
    delete_oldest(path_.parent_path());
  } catch (const std::runtime_error& error) {
    log(LogLevel::warn,
        "plans cannot be kept, so the next start chooses them again: ", error.what());
  }
}

}  // namespace penstock::cudnn
