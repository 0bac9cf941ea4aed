#include "plugins/models/onnx/onnx_file.hpp"

#include <onnx/onnx_pb.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <set>
#include <system_error>

#include "plugins/models/onnx/inputs.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

/// Of one message of Protocol Buffers.
constexpr std::size_t kMaxBytes = std::numeric_limits<int>::max();
constexpr const char* kTooLarge = "it is over the limit of 2 GiB";

/// Empty if there is no such file.
std::string stamp_of(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return "";
  return concat(file.st_dev, ' ', file.st_ino, ' ', file.st_size, ' ', file.st_ctim.tv_sec, ' ',
                file.st_ctim.tv_nsec);
}

std::string read_part(const std::string& path, std::size_t offset,
                      std::optional<std::size_t> size) {
  std::error_code error;
  const std::size_t whole = fs::file_size(path, error);
  if (error) throw ModelError(concat(path, " cannot be read: ", error.message()));
  if (offset > whole || size.value_or(0) > whole - offset) {
    throw ModelError(concat(path, " is cut short: it has only ", whole, " bytes"));
  }
  if (size.value_or(whole - offset) > kMaxBytes) throw ModelError(kTooLarge);
  std::string bytes(size.value_or(whole - offset), '\0');
  std::ifstream file(path, std::ios::binary);
  if (file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes))) {
    return bytes;
  }
  throw ModelError(concat(path, " cannot be read: ", std::generic_category().message(errno)));
}

onnx::ModelProto parse(const std::string& bytes) {
  onnx::ModelProto model;
  if (model.ParseFromString(bytes) && model.has_graph()) return model;
  throw ModelError("it is not an ONNX file, or it is cut short");
}

void find_tensors(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                  std::vector<onnx::TensorProto*>& found);

void find_tensors(onnx::GraphProto& graph, std::vector<onnx::TensorProto*>& found) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) found.push_back(&tensor);
  find_tensors(*graph.mutable_node(), found);
}

void find_tensors(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                  std::vector<onnx::TensorProto*>& found) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) found.push_back(attribute.mutable_t());
      if (attribute.has_g()) find_tensors(*attribute.mutable_g(), found);
    }
  }
}

std::vector<onnx::TensorProto*> tensors_of(onnx::ModelProto& model) {
  std::vector<onnx::TensorProto*> found;
  find_tensors(*model.mutable_graph(), found);
  for (auto& function : *model.mutable_functions()) find_tensors(*function.mutable_node(), found);
  return found;
}

struct ExternalData {
  ExternalData(const onnx::TensorProto& tensor, const fs::path& model) {
    fs::path location;
    for (const auto& entry : tensor.external_data()) {
      const std::string& text = entry.value();
      std::size_t number = 0;
      std::from_chars(text.data(), text.data() + text.size(), number);
      if (entry.key() == "location") location = fs::path(text).lexically_normal();
      if (entry.key() == "offset") offset = number;
      if (entry.key() == "length" && number > 0) size = number;
    }
    // A length may be left out, or be 0.
    const std::int64_t count = count_of({tensor.dims().begin(), tensor.dims().end()});
    const std::size_t each = number_bytes(static_cast<OnnxType>(tensor.data_type()));
    if (!size && (each > 0 || count == 0)) size = count * each;
    if (location.empty() || location.is_absolute() || *location.begin() == "..") {
      throw ModelError(concat("its external data, ", location, ", is outside its folder"));
    }
    path = model.parent_path() / location;
  }

  std::string path;
  std::size_t offset = 0;
  std::optional<std::size_t> size;
};

bool is_external(const onnx::TensorProto& tensor) {
  return tensor.data_location() == onnx::TensorProto::EXTERNAL;
}

/// The tensors that a sigmoid or a softmax gives, also after operators that only move numbers.
std::set<std::string> activated_tensors(const onnx::GraphProto& graph) {
  const std::set<std::string> activations{"Sigmoid", "HardSigmoid", "Softmax"};
  const std::set<std::string> moves{"Cast",    "Concat",  "Flatten",   "Identity",
                                    "Reshape", "Squeeze", "Transpose", "Unsqueeze"};
  std::set<std::string> activated;
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.input().empty() || node.output().empty()) continue;
    const auto numbers = node.op_type() == "Concat" ? node.input().end() : node.input().begin() + 1;
    const bool moves_them =
        moves.contains(node.op_type()) &&
        std::all_of(node.input().begin(), numbers,
                    [&](const std::string& input) { return activated.contains(input); });
    if (moves_them || activations.contains(node.op_type())) activated.insert(node.output(0));
  }
  return activated;
}

}  // namespace

OnnxFile::OnnxFile(const std::string& path) : path_(path), stamps_{{path, stamp_of(path)}} {
  bytes_ = read_part(path, 0, std::nullopt);
  onnx::ModelProto model = parse(bytes_);
  std::map<int, std::int64_t> numbers_by_type;
  std::size_t all_bytes = bytes_.size();
  for (onnx::TensorProto* tensor : tensors_of(model)) {
    numbers_by_type[tensor->data_type()] +=
        count_of({tensor->dims().begin(), tensor->dims().end()});
    if (!is_external(*tensor)) continue;
    const ExternalData data(*tensor, path);
    stamps_.try_emplace(data.path, stamp_of(data.path));
    tensor->set_raw_data(read_part(data.path, data.offset, data.size));
    tensor->clear_external_data();
    tensor->clear_data_location();
    if ((all_bytes += tensor->raw_data().size()) > kMaxBytes) throw ModelError(kTooLarge);
  }
  if (work_out_picture_inputs(*model.mutable_graph()) || stamps_.size() > 1)
    bytes_ = model.SerializeAsString();
  if (const auto inputs = fed_inputs(model.graph()); !inputs.empty()) {
    input_ = {static_cast<OnnxType>(inputs.front()->type().tensor_type().elem_type()),
              declared_dims(*inputs.front())};
  }
  if (model.graph().output_size() > 0) output_dims_ = declared_dims(model.graph().output(0));
  for (const auto& entry : model.metadata_props()) metadata_[entry.key()] = entry.value();
  suppresses_ =
      std::ranges::count(model.graph().node(), "NonMaxSuppression", &onnx::NodeProto::op_type) > 0;
  activated_ = activated_tensors(model.graph());
  is_in_halves_ =
      numbers_by_type[onnx::TensorProto::FLOAT16] > numbers_by_type[onnx::TensorProto::FLOAT];
  if (!is_current()) throw ModelError("it was written to while it was read");
}

std::string OnnxFile::metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? "" : found->second;
}

bool OnnxFile::is_current() const {
  return std::ranges::all_of(stamps_,
                             [](const auto& file) { return stamp_of(file.first) == file.second; });
}

std::vector<std::string> data_files_of(const std::string& path) {
  std::set<std::string> files;
  try {
    onnx::ModelProto model = parse(read_part(path, 0, std::nullopt));
    for (const onnx::TensorProto* tensor : tensors_of(model)) {
      if (is_external(*tensor)) files.insert(ExternalData(*tensor, path).path);
    }
  } catch (const ModelError&) {
    return {};
  }
  return {files.begin(), files.end()};
}

}  // namespace penstock
