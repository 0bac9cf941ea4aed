#include <cufft.h>

#include <stdexcept>
#include <string>

#include "kernels/signal/spectrum.hpp"

// A graph's batch is fixed, so segments that a job does not fill are transformed too, and never
// read. Transforms are complex, which lets real and complex sources share a job.

namespace penstock::kernels {

class FftPlan {
 public:
  FftPlan(int size, int batch) : size_(size), batch_(batch) {
    check(cufftPlan1d(&handle_, size, CUFFT_C2C, batch), "plan");
  }
  FftPlan(const FftPlan&) = delete;
  FftPlan& operator=(const FftPlan&) = delete;
  ~FftPlan() { cufftDestroy(handle_); }

  void use(CUstream_st* stream) const { check(cufftSetStream(handle_, stream), "plan"); }
  void run(cufftComplex* data) const {
    check(cufftExecC2C(handle_, data, data, CUFFT_FORWARD), "run");
  }

 private:
  void check(cufftResult result, const std::string& action) const {
    if (result == CUFFT_SUCCESS) return;
    throw std::runtime_error(
        "cuFFT could not " + action + " " + std::to_string(batch_) + " transforms of " +
        std::to_string(size_) + " samples: " +
        (result == CUFFT_ALLOC_FAILED ? "out of memory" : "error " + std::to_string(result)));
  }

  int size_;
  int batch_;
  cufftHandle handle_ = 0;
};

std::shared_ptr<FftPlan> plan_fft_cuda(const SpectrumShape& shape, std::uint32_t max_rows,
                                       CUstream_st* stream) {
  auto plan = std::make_shared<FftPlan>(shape.size, static_cast<int>(max_rows) * shape.segments());
  plan->use(stream);
  return plan;
}

void fft_cuda(const FftPlan& plan, std::byte* segments) {
  plan.run(reinterpret_cast<cufftComplex*>(segments));
}

}  // namespace penstock::kernels
