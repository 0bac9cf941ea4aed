#pragma once

#include "plugins/models/fitted_model.hpp"
#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

/// ONNX Runtime alone, with its CUDA provider in NCHW and no search for algorithms: sessions on a
/// thread and a stream each, which run a ready batch again and again. They copy nothing, and wait
/// only at the end.
class BareRuntime {
 public:
  BareRuntime(const Context& context, const FittedModel& model, std::size_t sessions,
              std::size_t rows);
  BareRuntime(const BareRuntime&) = delete;
  BareRuntime& operator=(const BareRuntime&) = delete;
  ~BareRuntime();

  double items_per_s(double seconds) const;

 private:
  class Session;

  std::vector<std::unique_ptr<Session>> sessions_;
};

}  // namespace penstock::bench
