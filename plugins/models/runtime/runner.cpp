#include "plugins/models/runtime/runner.hpp"

#include "pipeline/api/log.hpp"

namespace penstock {

void Runner::run(const Table& table) {
  int rows = 0;
  for (const kernels::InferEntry& entry : read(table)) rows += entry.rows;
  for (kernels::Batch batch{table.entries}; batch.first < rows; batch.first += batch.rows) {
    batch.rows = next_rows(rows - batch.first);
    run_or_spoil(batch);
  }
}

void Runner::run_or_spoil(const kernels::Batch& batch) {
  try {
    run_batch(batch);
  } catch (const ModelError& error) {
    if (batch.rows > 1) {
      // One source's item must not spoil those that happen to share its batch.
      for (int row = 0; row < batch.rows; ++row) run_or_spoil({batch.entries, batch.first + row});
      return;
    }
    kernels::SpoilArgs args{batch, model_.output_bytes()};
    concat("the model failed: ", error.what()).copy(args.failure.data(), args.failure.size() - 1);
    spoil(args);
  }
}

}  // namespace penstock
