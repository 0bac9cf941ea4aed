#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

// What Penstock calls of ONNX Runtime's C interface. That is a table of functions to which releases
// only append, so a function's place and signature hold for all of them. They are declared here
// because the makers' package for pip has no headers, and so that a build needs nothing fetched.

namespace penstock::ort {

/// The library is missing, or one of its calls has failed.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Library {
  std::string path;
  std::string version;
  void* const* functions = nullptr;
};

/// Loads it at the first call, for good. Any thread may call it. Throws `Error`, which says how to
/// get it.
const Library& library();

struct Allocator;
struct CudaOptions;
struct Env;
struct MemoryInfo;
struct Metadata;
struct RunOptions;
struct Session;
struct SessionOptions;
struct Status;
struct TensorInfo;
struct TensorRtOptions;
struct TypeInfo;
struct Value;

/// By ONNX's own numbers. There are others.
enum class Type : int { f32 = 1, u8 = 2, i8 = 3, i32 = 6, i64 = 7, f16 = 10, f64 = 11 };

inline constexpr int kLogOnlyFatal = 4;
inline constexpr int kPlainAllocator = 0;
inline constexpr int kDefaultMemory = 0;

/// The one that all sessions share. Throws `Error`.
const Env* environment();

/// Takes `status` over, and throws `Error` unless it is null.
void check(Status* status);

/// A function that may fail.
template <class... Parameters>
struct Function {
  void operator()(Parameters... arguments) const {
    check(reinterpret_cast<Status* (*)(Parameters...)>(library().functions[place])(arguments...));
  }

  int place;
};

inline constexpr Function<int, const char*, Env**> kCreateEnv{3};
inline constexpr Function<const Env*> kDisableTelemetryEvents{6};
inline constexpr Function<const Env*, const char*, const SessionOptions*, Session**> kCreateSession{
    7};
inline constexpr Function<Session*, const RunOptions*, const char* const*, const Value* const*,
                          std::size_t, const char* const*, std::size_t, Value**>
    kRun{9};
inline constexpr Function<SessionOptions**> kCreateSessionOptions{10};
inline constexpr Function<SessionOptions*, int> kSetIntraOpNumThreads{24};
inline constexpr Function<const Session*, std::size_t*> kSessionGetInputCount{30};
inline constexpr Function<const Session*, std::size_t*> kSessionGetOutputCount{31};
inline constexpr Function<const Session*, std::size_t, TypeInfo**> kSessionGetInputTypeInfo{33};
inline constexpr Function<const Session*, std::size_t, TypeInfo**> kSessionGetOutputTypeInfo{34};
inline constexpr Function<const Session*, std::size_t, Allocator*, char**> kSessionGetInputName{36};
inline constexpr Function<const Session*, std::size_t, Allocator*, char**> kSessionGetOutputName{
    37};
inline constexpr Function<RunOptions**> kCreateRunOptions{39};
inline constexpr Function<const MemoryInfo*, void*, std::size_t, const std::int64_t*, std::size_t,
                          Type, Value**>
    kCreateTensorWithDataAsOrtValue{49};
inline constexpr Function<Value*, void**> kGetTensorMutableData{51};
inline constexpr Function<const TypeInfo*, const TensorInfo**> kCastTypeInfoToTensorInfo{55};
inline constexpr Function<const TensorInfo*, Type*> kGetTensorElementType{60};
inline constexpr Function<const TensorInfo*, std::size_t*> kGetDimensionsCount{61};
inline constexpr Function<const TensorInfo*, std::int64_t*, std::size_t> kGetDimensions{62};
inline constexpr Function<const TensorInfo*, const char**, std::size_t> kGetSymbolicDimensions{63};
inline constexpr Function<const Value*, TensorInfo**> kGetTensorTypeAndShape{65};
inline constexpr Function<const char*, int, int, int, MemoryInfo**> kCreateMemoryInfo{68};
inline constexpr Function<int, int, MemoryInfo**> kCreateCpuMemoryInfo{69};
inline constexpr Function<Allocator*, void*> kAllocatorFree{76};
inline constexpr Function<Allocator**> kGetAllocatorWithDefaultOptions{78};
inline constexpr Function<const Session*, Metadata**> kSessionGetModelMetadata{111};
inline constexpr Function<const Metadata*, Allocator*, const char*, char**>
    kModelMetadataLookupCustomMetadataMap{116};
inline constexpr Function<SessionOptions*, const char*, std::int64_t>
    kAddFreeDimensionOverrideByName{124};
inline constexpr Function<SessionOptions*, const char*, const char*> kAddSessionConfigEntry{130};
inline constexpr Function<RunOptions*, const char*, const char*> kAddRunConfigEntry{165};

/// `Create…ProviderOptions`, `Update…ProviderOptions`, `Update…ProviderOptionsWithValue` and
/// `SessionOptionsAppendExecutionProvider_…_V2`.
template <class Options>
struct Provider {
  Function<Options**> create;
  Function<Options*, const char* const*, const char* const*, std::size_t> update;
  Function<Options*, const char*, void*> update_pointer;
  Function<SessionOptions*, const Options*> append;
};

inline constexpr Provider<TensorRtOptions> kTensorRt{{171}, {172}, {261}, {170}};
inline constexpr Provider<CudaOptions> kCuda{{205}, {206}, {263}, {204}};

struct Release {
  void operator()(Status* object) const { call(93, object); }
  void operator()(MemoryInfo* object) const { call(94, object); }
  void operator()(Session* object) const { call(95, object); }
  void operator()(Value* object) const { call(96, object); }
  void operator()(RunOptions* object) const { call(97, object); }
  void operator()(TypeInfo* object) const { call(98, object); }
  void operator()(TensorInfo* object) const { call(99, object); }
  void operator()(SessionOptions* object) const { call(100, object); }
  void operator()(Metadata* object) const { call(118, object); }
  void operator()(TensorRtOptions* object) const { call(174, object); }
  void operator()(CudaOptions* object) const { call(208, object); }

  template <class T>
  static void call(int place, T* object) {
    reinterpret_cast<void (*)(T*)>(library().functions[place])(object);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

/// What a function gives through its last parameter.
template <class T, class Call, class... Arguments>
T get(const Call& function, Arguments... arguments) {
  T result{};
  function(arguments..., &result);
  return result;
}

/// The same for an object that the caller must release.
template <class T, class Call, class... Arguments>
Owned<T> make(const Call& function, Arguments... arguments) {
  return Owned<T>(get<T*>(function, arguments...));
}

}  // namespace penstock::ort
