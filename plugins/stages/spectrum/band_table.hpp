#pragma once

#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "pipeline/api/data.hpp"

namespace penstock {

/// A record's `bands`, encoded once. Writing the names anew took half the time of a whole record.
class BandTable {
 public:
  explicit BandTable(std::span<const std::string> names) {
    DataWriter writer;
    writer.open_table();
    for (const std::string& name : names) writer.add(name, 0.0F);
    writer.close();
    const Value table = *writer.begin();
    bytes_.assign(table.bytes().begin(), table.bytes().end());
    for (const Value band : table) {
      const std::span<const std::byte> body = band.bytes().last(sizeof(float));
      places_.push_back(static_cast<std::uint32_t>(body.data() - table.bytes().data()));
    }
  }

  std::size_t size() const { return places_.size(); }

  /// `levels` has a float for each band. The table is valid until the next call.
  Value with(const std::byte* levels) {
    std::byte* table = bytes_.data();
    for (const std::uint32_t place : places_) {
      std::memcpy(table + place, levels, sizeof(float));
      levels += sizeof(float);
    }
    return Value(table);
  }

 private:
  std::vector<std::byte> bytes_;
  std::vector<std::uint32_t> places_;
};

}  // namespace penstock
