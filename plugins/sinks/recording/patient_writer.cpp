#include "plugins/sinks/recording/patient_writer.hpp"

#include <fcntl.h>

#include <filesystem>
#include <span>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/sink.hpp"
#include "plugins/sinks/recording/paths.hpp"

namespace penstock::gst {
namespace {

using namespace std::chrono_literals;

using Owner = std::shared_ptr<PatientWriter>;

constexpr auto kRetry = 50ms;

}  // namespace

Owner PatientWriter::take_over(GstElement* filesink, const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return nullptr;
  auto writer = std::make_shared<PatientWriter>(path);
  // The element still tells a muxer that it may seek, and reports the end. It gets no buffer.
  g_object_set(filesink, "async", FALSE, nullptr);
  gst_pad_add_probe(
      pad_of(filesink, "sink").get(), GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM,
      [](GstPad* pad, GstPadProbeInfo* info, void* owner) {
        return (*static_cast<Owner*>(owner))->take(pad, info);
      },
      new Owner(writer), [](void* owner) { delete static_cast<Owner*>(owner); });
  return writer;
}

PatientWriter::PatientWriter(std::string path)
    : path_(std::move(path)),
      file_(::open(path_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC), "open " + path_) {}

void PatientWriter::check() const {
  if (const int error = error_) throw SinkWaits(cannot_write(path_, error));
}

void PatientWriter::check_returned() const {
  check();
  if (is_writing_) throw SinkWaits("the disk of " + path_ + " takes nothing");
}

GstPadProbeReturn PatientWriter::take(GstPad* pad, GstPadProbeInfo* info) {
  if ((info->type & GST_PAD_PROBE_TYPE_BUFFER) != 0) {
    write(pad, GST_PAD_PROBE_INFO_BUFFER(info));
    return GST_PAD_PROBE_DROP;
  }
  if ((info->type & GST_PAD_PROBE_TYPE_BUFFER_LIST) != 0) {
    GstBufferList* list = GST_PAD_PROBE_INFO_BUFFER_LIST(info);
    for (guint i = 0; i < gst_buffer_list_length(list); ++i) {
      write(pad, gst_buffer_list_get(list, i));
    }
    return GST_PAD_PROBE_DROP;
  }
  // That is how a muxer goes back to complete its header.
  if (GstEvent* event = GST_PAD_PROBE_INFO_EVENT(info); event->type == GST_EVENT_SEGMENT) {
    const GstSegment* segment = nullptr;
    gst_event_parse_segment(event, &segment);
    if (segment->format == GST_FORMAT_BYTES) position_ = segment->start;
  }
  return GST_PAD_PROBE_OK;
}

void PatientWriter::write(GstPad* pad, GstBuffer* buffer) {
  if (giving_up_.stop_requested()) return;
  GstMapInfo map{};
  const bool is_mapped = gst_buffer_map(buffer, &map, GST_MAP_READ) != 0;
  int error = is_mapped ? 0 : EFAULT;
  if (is_mapped) {
    is_writing_ = true;
    do {
      error = write_at(file_.get(), position_, std::as_bytes(std::span(map.data, map.size)));
      error_ = is_disk_trouble(error) ? error : 0;
    } while (error_ != 0 && sleep_unless(giving_up_.get_token(), kRetry));
    is_writing_ = false;
    position_ += map.size;
    gst_buffer_unmap(buffer, &map);
  }
  if (error == 0) return;
  give_up();
  GST_ELEMENT_ERROR(GST_PAD_PARENT(pad), RESOURCE, WRITE,
                    ("%s", cannot_write(path_, error).c_str()), (nullptr));
}

}  // namespace penstock::gst
