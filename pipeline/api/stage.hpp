#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/data.hpp"
#include "pipeline/api/object.hpp"
#include "pipeline/api/record.hpp"
#include "pipeline/api/setting.hpp"
#include "pipeline/api/shape.hpp"
#include "pipeline/api/source.hpp"

struct CUstream_st;

/// Names a CUDA launcher in a build with CUDA, and nothing in one without.
#ifdef PENSTOCK_WITH_CUDA
#define PENSTOCK_CUDA(launcher) launcher
#else
#define PENSTOCK_CUDA(launcher) nullptr
#endif

namespace penstock {

inline constexpr std::size_t kMaxStageInputs = 4;

/// What a stage keeps on the host for one source. Stages derive their own.
class SourceLocal {
 public:
  virtual ~SourceLocal() = default;
};

/// Takes a stage's records.
class Emitter {
 public:
  explicit Emitter(DataWriter& data) : data_(data) {}

  /// Starts a record and returns its `data`, an open table. It ends at the next call, or when the
  /// stage returns.
  DataWriter& record() {
    data_.close_all();
    data_.open_table();
    return data_;
  }

  /// The same, for a record that has a `pts` of its own, and not its item's.
  DataWriter& record_at(std::int64_t pts_ns) {
    data_.close_all();
    // The key of a record has no other use.
    data_.open_table({reinterpret_cast<const char*>(&pts_ns), sizeof pts_ns});
    return data_;
  }

  /// Counts an error of the stage that, unlike an exception, leaves its other records standing.
  void note_error(std::string cause) { errors_.push_back(std::move(cause)); }
  const std::vector<std::string>& errors() const { return errors_; }

 private:
  DataWriter& data_;
  std::vector<std::string> errors_;
};

/// The `pts` of a record that a stage gave for `item`.
inline std::int64_t pts_of(Value record, const Item& item) {
  std::int64_t pts_ns = item.pts_ns;
  const std::string_view key = record.key();
  if (key.size() == sizeof pts_ns) std::memcpy(&pts_ns, key.data(), sizeof pts_ns);
  return pts_ns;
}

/// One object serves all the sources and lanes of a pipeline, so what changes belongs in a
/// `SourceLocal` or in device state. Making one needs no device.
///
/// Parameters that are `per_source` may change while it runs, so it acts on them only in `attach`,
/// `bind` and `outline`, which are then called again.
class Stage {
 public:
  virtual ~Stage() = default;

  virtual Shape output() const = 0;

  /// Any thread: a table of what a reader of its records must know, which `/v1/status` adds to
  /// the stage's entry.
  virtual Setting facts() const { return {}; }

  /// Any thread. `params` has a source's overrides in it.
  virtual Outline outline(const Setting& /*params*/) const { return {}; }

  /// Between two items, after a reload, while nothing else touches either: moves what a source has
  /// built up from `old` into `fresh`, which has the new parameters. `old` is from a stage of the
  /// same name and type on the same kind of input. A device stage keeps its device state too.
  ///
  /// If it returns false, the source keeps `old` as long as nothing of this stage has changed.
  /// Otherwise `old` is finished, and `fresh` starts from nothing.
  virtual bool take_over(SourceLocal& /*old*/, SourceLocal& /*fresh*/) const { return false; }

  // These two are called in order with the source's items, like `process` and `report`.

  /// After the last item that used `local`: gives the records still owed.
  virtual void finish(SourceLocal* /*local*/, Emitter& /*emit*/) const {}

  /// When a source goes away and may come back: ends what cannot last without it.
  virtual void interrupt(SourceLocal* /*local*/, SourceState /*state*/, Emitter& /*emit*/) const {}
};

/// Reads other stages' records on the CPU. A pool of threads runs it, for several sources at once
/// and for each source in order, whether or not a sink reads it.
class HostStage : public Stage {
 public:
  struct Input {
    const Item& item;  ///< Its memory is gone by now, unless it has its `slot`.
    /// What the stage's inputs gave for this item: none, one or many.
    std::span<const Value> records;
    SourceLocal* local;
    /// The first item, or the first after a restart or a change of format.
    bool after_restart = false;
    bool after_gap = false;  ///< Something was lost between the previous item and this one.
    const BlockFormat* block_format = nullptr;  ///< Of an item of samples.
    const FrameFormat* frame_format = nullptr;  ///< Of a frame that has its `slot`.
  };

  /// The attaching thread, for each source. `params` has that source's overrides in it.
  virtual std::unique_ptr<SourceLocal> attach(const Setting& /*params*/,
                                              const SourceInfo& /*source*/) const {
    return nullptr;
  }

  /// Whether items keep their frames or samples for it. Their source then has fewer to fill.
  virtual bool wants_media() const { return false; }

  /// For a stage that is quicker with many items at once. If it `looks_ahead`, it is shown each run
  /// of one source's inputs before `process` gets them, in the same order. An exception spoils them
  /// all.
  virtual bool looks_ahead() const { return false; }
  virtual void look_ahead(std::span<const Input> /*inputs*/) const {}

  /// An exception counts as the stage's error, and spoils this item only.
  virtual void process(const Input& input, Emitter& emit) const = 0;

  /// After its `process` of the first item of a stream, or behind a reload. A stage that gives
  /// records only when something changes says here what holds now. Stages of a type that
  /// `only_remarks` get these records behind the item's own, and nothing else does.
  virtual void restate(const SourceLocal* /*local*/, Emitter& /*emit*/) const {}
};

/// The memory that a device stage wants. A row is a frame, one channel of a block, or behind `crop`
/// one object; the rows of an item, and the items of a job, lie one after another at these strides.
/// Buffers start on a 256-byte boundary, and hold whatever was there before.
struct Needs {
  std::size_t entry_bytes = 0;    ///< Per item: its entry in the job's table.
  std::size_t output_bytes = 0;   ///< Per row: for later stages; it stays on the device.
  std::size_t scratch_bytes = 0;  ///< Per row.
  std::size_t result_bytes = 0;   ///< Per row: comes back to the host for `report`.
  /// Per row of each source. The runtime orders the jobs that touch it.
  std::size_t state_bytes = 0;
  /// False if `enqueue` cannot be captured in a graph. It is then called for each job.
  bool capturable = true;
  /// About what `set_up` takes for each row of a lane, and for the lane itself. With either, the
  /// stage is heavy, and the pipeline's lanes and batch are chosen to fit the device's memory.
  std::size_t own_bytes = 0;
  std::size_t own_lane_bytes = 0;
  /// The most objects that `list_objects` gives. With 0, they cannot be cropped.
  std::uint32_t listed_objects = 0;
  /// If not 0, its rows are those of its input's objects that it `takes`, up to so many of an item.
  /// It and the stages that read it then get each object as if it were an item.
  std::uint32_t object_rows = 0;

  bool operator==(const Needs&) const = default;
};

/// A device's memory, under its budget. Any thread may use it. Both throw, with the numbers, if
/// there is no room.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  /// It starts on a 256-byte boundary, and holds whatever was there before.
  virtual std::shared_ptr<std::byte> take(std::size_t bytes) = 0;
  /// Counts what a library holds, for as long as the result lives.
  virtual std::shared_ptr<void> reserve(std::size_t bytes) = 0;
};

/// Given to a device stage once its pipeline has a device, which is then the thread's.
class OpenContext {
 public:
  virtual ~OpenContext() = default;

  /// The most rows of each size of job, largest first, by the stages' `needs` and the memory that
  /// is free. The largest may yet be dropped.
  virtual std::vector<std::uint32_t> job_rows() = 0;
  /// Whether its input will come as `pad_output` says, with the rows of a job one after another
  /// from `Launch::input`. That takes a picture which nothing else reads, and no `when` on this
  /// stage.
  virtual bool pad_input(Dtype dtype) = 0;

  bool is_gpu = false;
  std::string state_dir;  ///< It may not exist yet. If it is empty, nothing is kept.
  std::shared_ptr<DeviceMemory> memory;
  /// Slow work asks this now and then, on any thread, and throws once it is true.
  std::function<bool()> is_stopping = [] { return false; };
};

/// From `open`: the stage has found that it cannot use this GPU. A pipeline whose device is `auto`
/// is then made on the CPU.
class NeedsCpu : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Given to a device stage when a source's format becomes known or changes.
class BindContext {
 public:
  BindContext(const Setting& own_params, const SourceInfo& info, const Format& item_format,
              const Geometry& first_input)
      : params(own_params),
        source(info),
        format(item_format),
        input(first_input),
        output(first_input) {}
  virtual ~BindContext() = default;

  /// Copies constants to the device, where they last as long as the `SourceLocal`.
  template <class T>
  const T* upload(std::span<const T> values) {
    return static_cast<const T*>(upload_bytes(std::as_bytes(values)));
  }

  const Setting& params;  ///< With the source's overrides in it.
  const SourceInfo& source;
  const Format& format;
  const Geometry& input;
  Geometry output;

 private:
  virtual const void* upload_bytes(std::span<const std::byte> bytes) = 0;
};

/// One item as a device stage prepares it. All but `item`, `local` and `entry` are device
/// addresses.
struct Work {
  const Item* item = nullptr;
  SourceLocal* local = nullptr;
  void* entry = nullptr;  ///< To be filled in.
  /// For the input "source", the device's copy of `item->data`.
  std::array<const std::byte*, kMaxStageInputs> inputs{};
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;
  std::byte* result = nullptr;
  std::byte* state = nullptr;
  std::uint32_t first_row = 0;  ///< Among the job's rows.
  std::uint32_t rows = 1;
  /// A source's items are adjacent and in order. This is their number on the first, else 0.
  std::uint32_t run = 0;
  /// Samples per channel in the first input. A stage that gives another number writes it here.
  std::uint32_t length = 1;
  bool reset = false;      ///< `state` holds nothing yet.
  bool after_gap = false;  ///< Something was lost between the source's previous item and this one.
  /// Of a row that is an object: where it is, and the device's copy of `item->data`.
  Box box;
  const std::byte* frame = nullptr;
};

/// Where a device stage enqueues its kernels. The same launch is replayed for every job that fits
/// it, so kernels take all that varies from the table. Addresses are the device's.
class Launch {
 public:
  virtual ~Launch() = default;

  /// Enqueues whichever twin suits the device.
  template <class Args>
  void run(const Args& args, void (*on_cpu)(const Args&),
           std::type_identity_t<void (*)(const Args&, CUstream_st*)> on_cuda) const {
    if (CUstream_st* stream = cuda_stream()) {
      on_cuda(args, stream);
    } else {
      run_on_cpu([args, on_cpu] { on_cpu(args); });
    }
  }

  /// Null on the CPU device.
  virtual CUstream_st* cuda_stream() const = 0;
  virtual void run_on_cpu(std::function<void()> kernel) const = 0;

  const void* entries = nullptr;
  const std::uint32_t* count = nullptr;  ///< Of entries. It is 0 in a warm-up.
  std::uint32_t max_items = 0;           ///< Bounds for sizing a grid.
  std::uint32_t max_rows = 0;
  std::byte* output = nullptr;  ///< Row 0 of the job.
  std::byte* scratch = nullptr;
  const std::byte* input = nullptr;  ///< Likewise, if the first input is a stage's.
  void* resource = nullptr;          ///< What `set_up` made.
};

/// Enqueues work for whole jobs. The runtime moves its memory and orders it: it sees no events.
class DeviceStage : public Stage {
 public:
  struct Result {
    const Item& item;       ///< Its memory is gone by now.
    const std::byte* data;  ///< The host's copy of `Work::result`.
    SourceLocal* local;
    bool after_gap;
  };

  virtual Needs needs() const = 0;

  /// The source's thread, before its first item in each format: the place for slow set-up. An
  /// exception fails that source only.
  virtual std::unique_ptr<SourceLocal> bind(BindContext& /*context*/) const { return nullptr; }

  /// While the graph is built, if its picture's dtype or layout is open: what its first reader has
  /// chosen. Its `output` and `needs` follow. It throws `SettingError` if that does not suit it.
  virtual void settle_output(Dtype /*dtype*/, Layout /*layout*/) {}
  /// Likewise, if a stage that reads its pictures has `Shape::wants_linear`.
  virtual void prefer_linear() {}

  /// Before anything else is asked of it for a device. An exception refuses the pipeline.
  virtual void check_device(bool /*is_gpu*/) const {}

  /// Once, before any `set_up` or `bind`. Its `needs` may change here. An exception refuses the
  /// pipeline.
  virtual void open(OpenContext& /*context*/) {}

  /// While the only stage that reads its pictures opens. If it returns true, each pixel is 4
  /// numbers of this type from now on: its channels, and then zeros. Its `needs` change with that.
  virtual bool pad_output(Dtype /*dtype*/) { return false; }

  /// Dispatcher, for each item in order. It must be quick and must not allocate. `report` runs on
  /// another thread meanwhile, so a member of `local` that changes belongs to one of the two.
  virtual void prepare(Work& work) const noexcept = 0;

  /// At start-up, once for each lane and size of job: makes what its kernels need beside memory,
  /// such as an FFT plan. That lasts as long as the lane.
  virtual std::shared_ptr<void> set_up(const Launch& /*launch*/) const { return nullptr; }

  /// At start-up, while a graph is captured, so it must neither allocate nor synchronise.
  virtual void enqueue(const Launch& launch) const = 0;

  /// For a stage that is not `capturable`: the part that is, which runs before each `enqueue`.
  virtual void enqueue_captured_part(const Launch& /*launch*/) const {}

  /// Delivery thread or one of its helpers: in order for each source, and for several sources at
  /// once. An exception spoils this item only.
  virtual void report(const Result& /*result*/, Emitter& /*emit*/) const {}

  /// Dispatcher: whether this result opens the gate of a stage that names this one in `when`.
  virtual bool found(const std::byte* /*result*/) const noexcept { return true; }

  /// Dispatcher: appends the objects of a result, best first and in the order of its record.
  /// `objects` has room for them.
  virtual void list_objects(const std::byte* /*result*/, const SourceLocal* /*local*/,
                            std::vector<Object>& /*objects*/) const noexcept {}

  /// Dispatcher, for a stage with `Needs::object_rows`: whether this object gets a row.
  virtual bool takes(const Object& /*object*/, const SourceLocal* /*local*/) const noexcept {
    return true;
  }

  /// In place of `report`, for a stage whose rows are objects and whose type `adds` to them: writes
  /// one value under `key`, or none. The runtime puts it in that object.
  virtual void report_object(const Result& /*result*/, std::string_view /*key*/,
                             DataWriter& /*data*/) const {}
};

}  // namespace penstock
