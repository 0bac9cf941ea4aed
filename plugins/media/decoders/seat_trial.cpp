#include "plugins/media/decoders/seat_trial.hpp"

#include <algorithm>

namespace penstock::media {
namespace {

/// Keeps the luma of each picture's pattern.
class Viewer final : public PictureTaker {
 public:
  explicit Viewer(PictureMemory& memory) : memory_(memory) {}

  PictureMemory& memory() override { return memory_; }
  void note_damage(std::uint64_t /*number*/) override { is_damaged = true; }
  bool show(std::uint64_t /*number*/) override { return true; }
  void take(Picture picture) override {
    const Item& item = picture.item;
    std::vector<std::byte> plane(item.planes.pitch[0] * kTrialPattern.height);
    item.slot->read(item.data, plane);
    for (std::size_t row = 0; row < kTrialPattern.height; ++row) {
      std::copy_n(&plane[row * item.planes.pitch[0]], kTrialPattern.width,
                  std::back_inserter(luma));
    }
  }

  std::vector<std::byte> luma;
  bool is_damaged = false;

 private:
  PictureMemory& memory_;
};

}  // namespace

bool keeps_seats_apart(Session& session, Codec codec, TrialSize size, PictureMemory& memory,
                       std::optional<std::size_t> lost_frame) {
  std::vector<CodedFrame> frames = trial_frames(codec, size);
  if (lost_frame) frames.erase(frames.begin() + static_cast<std::ptrdiff_t>(*lost_frame));
  const std::uint32_t pictures = frames.front().coding.held.in_order;
  const Seating seating{kMostSeatedPictures / pictures, pictures};
  std::vector<std::unique_ptr<Decoder>> decoders(seating.seats);
  for (std::uint32_t seat = 0; auto& each : decoders) each = session.make_decoder(seating, seat++);

  Viewer alone(memory);
  for (const CodedFrame& frame : frames) decoders.front()->decode(frame, alone);
  decoders.front()->drain(alone);

  // Each is a frame behind the one before, so no two surfaces hold the same picture to lean on.
  std::vector<Viewer> viewers(seating.seats, Viewer(memory));
  for (std::size_t step = 0; step < frames.size() + seating.seats; ++step) {
    for (std::size_t seat = 0; seat <= step && seat < seating.seats; ++seat) {
      if (step - seat < frames.size()) decoders[seat]->decode(frames[step - seat], viewers[seat]);
      if (step - seat == frames.size()) decoders[seat]->drain(viewers[seat]);
    }
  }
  return alone.luma.size() == frames.size() * kTrialPattern.pixels() &&
         std::ranges::all_of(viewers, [&](const Viewer& each) {
           return each.is_damaged == alone.is_damaged && each.luma == alone.luma;
         });
}

}  // namespace penstock::media
