#include "plugins/sources/gstreamer/slot_allocator.hpp"

#include <cstring>

namespace penstock::gst {
namespace {

constexpr const char* kMemoryType = "PenstockSlot";
/// That of `Ingest::acquire`, as a mask.
constexpr gsize kSlotAlignment = 255;

struct SlotAllocator : GstAllocator {
  Ingest* ingest;
  Playback* playback;
};

struct SlotMemory : GstMemory {
  Ref<Slot> slot;
  std::byte* start = nullptr;
  bool is_copy = false;
};

class HeldBuffer final : public Slot {
 public:
  explicit HeldBuffer(GstBuffer* buffer) : buffer_(gst_buffer_ref(buffer)) {
    memory = pinned_bytes(buffer);
  }

 private:
  void recycle() noexcept override { delete this; }

  Handle<GstBuffer> buffer_;
};

SlotAllocator& own(GstAllocator* allocator) {
  return *static_cast<SlotAllocator*>(allocator);
}

SlotMemory& own(GstMemory* memory) {
  return *static_cast<SlotMemory*>(memory);
}

/// The part of `memory` that `offset` and `size` name, where a size of -1 means the rest.
std::span<std::byte> part_of(GstMemory* memory, gssize offset, gssize size) {
  return {own(memory).start + memory->offset + offset,
          size < 0 ? memory->size - offset : static_cast<gsize>(size)};
}

GstMemory* allocate(GstAllocator* allocator, gsize size, GstAllocationParams* params) noexcept {
  const gsize total = params->prefix + size + params->padding;
  const gsize alignment = params->align | kSlotAlignment;
  Ref<Slot> slot;
  try {
    slot = own(allocator).ingest->acquire(total + alignment - kSlotAlignment);
  } catch (...) {
    // Not all elements survive a refusal, so they get plain memory while the playback ends.
    own(allocator).playback->fail();
    return gst_allocator_alloc(nullptr, size, params);
  }
  std::byte* start = slot->memory.data();
  start += -reinterpret_cast<std::uintptr_t>(start) & alignment;
  if (params->flags & GST_MEMORY_FLAG_ZERO_PREFIXED) std::memset(start, 0, params->prefix);
  if (params->flags & GST_MEMORY_FLAG_ZERO_PADDED) {
    std::memset(start + params->prefix + size, 0, params->padding);
  }
  auto* memory = new SlotMemory{{}, std::move(slot), start};
  gst_memory_init(memory, params->flags, allocator, nullptr, total, alignment, params->prefix,
                  size);
  return memory;
}

GstMemory* copy(GstMemory* memory, gssize offset, gssize size) noexcept {
  const std::span<const std::byte> from = part_of(memory, offset, size);
  GstAllocationParams params{.align = memory->align};
  GstMemory* result = allocate(memory->allocator, from.size(), &params);
  if (gst_memory_is_type(result, kMemoryType)) {  // If not, the playback has failed.
    std::memcpy(part_of(result, 0, -1).data(), from.data(), from.size());
    own(result).is_copy = true;
    own(memory->allocator).ingest->meter().count_copy(from.size());
  }
  return result;
}

GstMemory* share(GstMemory* memory, gssize offset, gssize size) noexcept {
  GstMemory* parent = memory->parent ? memory->parent : memory;
  const auto flags = GST_MINI_OBJECT_FLAGS(parent) | GST_MINI_OBJECT_FLAG_LOCK_READONLY;
  auto* part = new SlotMemory{{}, own(memory).slot, own(memory).start};
  gst_memory_init(part, static_cast<GstMemoryFlags>(flags), memory->allocator, parent,
                  memory->maxsize, memory->align, memory->offset + offset,
                  part_of(memory, offset, size).size());
  return part;
}

void set_up_class(gpointer type, gpointer /*data*/) {
  auto* methods = static_cast<GstAllocatorClass*>(type);
  methods->alloc = allocate;
  methods->free = [](GstAllocator*, GstMemory* memory) { delete &own(memory); };
}

}  // namespace

Handle<GstAllocator> make_slot_allocator(Ingest& ingest, Playback& playback) {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_ALLOCATOR, "PenstockSlotAllocator", sizeof(GstAllocatorClass), set_up_class,
      sizeof(SlotAllocator), nullptr, GTypeFlags{});
  Handle<GstAllocator> allocator = adopt(static_cast<GstAllocator*>(g_object_new(type, nullptr)));
  allocator->mem_type = kMemoryType;
  allocator->mem_map = [](GstMemory* memory, gsize, GstMapFlags) -> gpointer {
    return own(memory).start;
  };
  allocator->mem_unmap = [](GstMemory*) {};
  allocator->mem_copy = copy;
  allocator->mem_share = share;
  allocator->mem_is_span = [](GstMemory*, GstMemory*, gsize*) -> gboolean { return FALSE; };
  own(allocator.get()).ingest = &ingest;
  own(allocator.get()).playback = &playback;
  return allocator;
}

std::span<std::byte> pinned_bytes(GstBuffer* buffer) {
  if (gst_buffer_n_memory(buffer) != 1) return {};
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  return gst_memory_is_type(memory, kMemoryType) ? part_of(memory, 0, -1) : std::span<std::byte>();
}

bool is_original_slot(GstBuffer* buffer) {
  return !pinned_bytes(buffer).empty() && !own(gst_buffer_peek_memory(buffer, 0)).is_copy;
}

Ref<Slot> hold(GstBuffer* buffer) {
  return Ref<Slot>(new HeldBuffer(buffer));
}

}  // namespace penstock::gst
