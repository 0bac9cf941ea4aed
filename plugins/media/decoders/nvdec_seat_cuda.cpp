#include "plugins/media/decoders/nvdec_seat.hpp"

#include <vector>

namespace penstock::media {
namespace {

std::vector<int*> references_of(CUVIDPICPARAMS& picture, Codec codec) {
  std::vector<int*> references;
  if (codec == Codec::h265) {
    for (int& number : picture.CodecSpecific.hevc.RefPicIdx) references.push_back(&number);
    return references;
  }
  for (CUVIDH264DPBENTRY& entry : picture.CodecSpecific.h264.dpb) {
    if (entry.used_for_reference == 0) entry.PicIdx = -1;
    references.push_back(&entry.PicIdx);
  }
  return references;
}

/// For H.265 the driver forgets each surface that a picture does not list. So the other seats' are
/// listed too, as the standard lists pictures that only later ones lean on.
void list_others(CUVIDHEVCPICPARAMS& picture, std::uint32_t others) {
  std::uint32_t listed = 0;
  const auto note = [&listed](const unsigned char* entries, int count) {
    for (int k = 0; k < std::min(count, 8); ++k) listed |= 1U << entries[k] % 16;
  };
  note(picture.RefPicSetStCurrBefore, picture.NumPocStCurrBefore);
  note(picture.RefPicSetStCurrAfter, picture.NumPocStCurrAfter);
  note(picture.RefPicSetLtCurr, picture.NumPocLtCurr);
  // Further back than any picture of the stream's own can be.
  int order = picture.CurrPicOrderCntVal - (1 << 16);
  for (int entry = 0; entry < 16 && others != 0; ++entry) {
    if (picture.RefPicIdx[entry] >= 0 || (listed >> entry & 1) != 0) continue;
    picture.RefPicIdx[entry] = std::countr_zero(others);
    picture.PicOrderCntVal[entry] = order--;
    picture.IsLongTerm[entry] = 0;
    others &= others - 1;
  }
}

}  // namespace

NvdecSeat::NvdecSeat(NvdecBench& bench, Seating seating, std::uint32_t seat)
    : bench_(bench), seating_(seating) {
  if (seating.seats > 1) seat_.emplace(seating, seat);
}

NvdecSeat::~NvdecSeat() {
  if (is_seated_) --bench_.seated;
}

bool NvdecSeat::fits(const CUVIDEOFORMAT& format) {
  const std::scoped_lock lock(bench_.mutex);
  return bench_.session && bench_.session->fits(format, seating_);
}

int NvdecSeat::sit(const CUVIDEOFORMAT& format, Codec codec, PictureMemory& memory) {
  const std::scoped_lock lock(bench_.mutex);
  const bool is_seatable = codec == Codec::h264 || codec == Codec::h265;
  const bool must_make = !bench_.session || !bench_.session->fits(format, seating_);
  if (seat_ && (!is_seatable || (must_make && bench_.seated > 0))) {
    throw DecoderRefusal("it does not fit its session", DecoderRefusal::Of::seat);
  }
  if (must_make) {
    NvdecSession::check(format, codec);
    bench_.session.reset();
    bench_.session = std::make_unique<NvdecSession>(format, seating_, memory);
  }
  if (!std::exchange(is_seated_, true) && bench_.seated++ == 0) bench_.held = 0;
  return seat_ ? std::max<int>(format.min_num_decode_surfaces, 2) : bench_.session->surfaces();
}

void NvdecSeat::end_run() {
  if (seat_) seat_->clear();
}

void NvdecSeat::place(CUVIDPICPARAMS& picture, Codec codec, std::uint32_t unshown) {
  if (!seat_) return;
  const std::optional<int> surface =
      picture.field_pic_flag == 0
          ? seat_->place(picture.CurrPicIdx, references_of(picture, codec), unshown)
          : std::nullopt;
  if (!surface) throw DecoderRefusal("it outgrows its seat", DecoderRefusal::Of::seat);
  picture.CurrPicIdx = *surface;
}

bool NvdecSeat::decode(CUVIDPICPARAMS& picture, Codec codec) {
  const std::scoped_lock lock(bench_.mutex);
  if (!seat_) return bench_.session->decode(picture);
  const std::uint32_t others = bench_.held & ~seat_->own();
  if (codec == Codec::h265) {
    list_others(picture.CodecSpecific.hevc, others);
  } else {
    // The driver keeps only as many pictures as this says or as their size allows: 4 of 1080p.
    picture.CodecSpecific.h264.num_ref_frames = kMostSeatedPictures;
  }
  if (!bench_.session->decode(picture)) return false;
  // What this picture does not list itself, the driver forgets, so no other may list it again.
  bench_.held = others | 1U << picture.CurrPicIdx;
  for (const int* surface : references_of(picture, codec)) {
    if (*surface >= 0) bench_.held |= 1U << *surface;
  }
  return true;
}

Picture NvdecSeat::copy_out(int surface, const CUVIDEOFORMAT& format, PictureMemory& memory) {
  const std::scoped_lock lock(bench_.mutex);
  return bench_.session->copy_out(surface, format, memory);
}

std::optional<bool> NvdecSeat::is_damaged(int surface) {
  const std::scoped_lock lock(bench_.mutex);
  return bench_.session->is_damaged(surface);
}

}  // namespace penstock::media
