#include "plugins/sources/records/json_data.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Takes the parser's events. With no tree between, keys keep their order at no cost.
class Transcriber final : public nlohmann::json::json_sax_t {
 public:
  Transcriber(DataWriter& data, std::size_t text_bytes) : data_(data), text_bytes_(text_bytes) {}

  bool null() override { return add(Value()); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override {
    return std::in_range<std::int64_t>(value) ? add(value) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool key(std::string& name) override {
    key_ = name;
    return name.size() <= DataWriter::kMaxKeyBytes || refuse("has a key of over 65,535 bytes");
  }

  bool start_object(std::size_t /*size*/) override { return open(&DataWriter::open_table); }
  bool start_array(std::size_t /*size*/) override { return open(&DataWriter::open_list); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return refuse(position > text_bytes_ ? "is cut short"
                                         : concat("is not JSON at byte ", position));
  }

  std::string fault;

 private:
  template <class T>
  bool add(const T& value) {
    data_.add(key_, value);
    key_.clear();
    return true;
  }

  bool open(void (DataWriter::*kind)(std::string_view)) {
    if (++depth_ > DataWriter::kMaxDepth) {
      return refuse(concat("is nested more than ", DataWriter::kMaxDepth, " deep"));
    }
    (data_.*kind)(key_);
    key_.clear();
    return true;
  }

  bool close() {
    --depth_;
    data_.close();
    return true;
  }

  bool refuse(std::string cause) {
    fault = std::move(cause);
    return false;
  }

  DataWriter& data_;
  std::size_t text_bytes_;
  std::string key_;  ///< Of the value to come.
  std::size_t depth_ = 0;
};

}  // namespace

std::string read_json(std::string_view text, DataWriter& data) {
  data.clear();
  Transcriber transcriber(data, text.size());
  nlohmann::json::sax_parse(text, &transcriber);
  return transcriber.fault;
}

}  // namespace penstock
