#include "pipeline/deliver/object_report.hpp"

namespace penstock {
namespace {

/// Opens a copy of a table that lacks one member.
void open_without(Value table, std::string_view key, std::string_view left_out, DataWriter& data) {
  data.open_table(key);
  for (const Value member : table) {
    if (member.key() != left_out) data.add(member.key(), member);
  }
}

void write_described(const StageGraph::Node& node, const DeviceStage::Result& result, Value object,
                     DataWriter& data) {
  if (node.type->adds.embedding) {
    open_without(object, {}, "embedding", data);
    node.on_device->report_object(result, "embedding", data);
  } else {
    open_without(object, {}, "attributes", data);
    open_without(object["attributes"], "attributes", node.name, data);
    node.on_device->report_object(result, node.name, data);
    data.close();
  }
  data.close();
}

}  // namespace

void ObjectReport::write(Value record, DataWriter& data) const {
  const StageGraph::Node& node = plan.graph.node(stage);
  const auto& [rows, left_out] = job.objects[node.segment];
  std::uint32_t row = job.rows[node.segment][index];
  for (const Value member : record) {
    const std::string_view key = member.key();
    if (key == "damaged" || key == "uncropped") continue;
    if (key != "objects") {
      data.add(key, member);
      continue;
    }
    data.open_list(key);
    for (std::uint32_t place = 0; const Value object : member) {
      if (row < rows.size() && rows[row].item == index && rows[row].object == place) {
        write_described(node, {item, plan.result_of(job, stage, row++), local, false}, object,
                        data);
      } else {
        data.push(object);
      }
      ++place;
    }
    data.close();
  }
  const std::int64_t uncropped = record["uncropped"].integer() + left_out[index];
  if (uncropped > 0) data.add("uncropped", uncropped);
}

void ObjectReport::check(Emitter& emitter) const {
  const StageGraph::Node& node = plan.graph.node(stage);
  const std::vector<Job::ObjectRow>& rows = job.objects[node.segment].rows;
  for (std::uint32_t row = job.rows[node.segment][index];
       row < rows.size() && rows[row].item == index; ++row) {
    node.on_device->report({item, plan.result_of(job, stage, row), local, false}, emitter);
  }
}

}  // namespace penstock
