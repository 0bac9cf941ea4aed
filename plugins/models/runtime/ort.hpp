#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <string>

#include "plugins/models/onnx/dims.hpp"

// ONNX Runtime is loaded at run time, so that nothing else needs it. Its headers are those of the
// oldest release that will do, since every later one also serves that interface.

namespace penstock::ort {

struct Library {
  std::string path;
  std::string version;
};

/// Loads it at the first call, for good, after which its classes can be used. Any thread may call
/// it. Throws `ModelError`, which says how to get it.
const Library& library();

/// The one that all sessions share. It loads the library.
const Ort::Env& environment();

/// With its message on one line.
ModelError error_of(const Ort::Exception& error);

/// Loads the library and calls `work`, whose failures become `ModelError`.
template <class Work>
auto call(const Work& work) {
  try {
    environment();
    return work();
  } catch (const Ort::Exception& error) {
    throw error_of(error);
  }
}

}  // namespace penstock::ort
