#include "plugins/sources/gstreamer/inbox.hpp"

#include <chrono>
#include <utility>

#include "plugins/sources/gstreamer/installation.hpp"

namespace penstock::gst {

Handle<GstElement> Inbox::make_pipeline() {
  start();
  // A new pipeline's own bus has two descriptors that no quota counts, so only one exists at a
  // time.
  static std::mutex making;
  const std::scoped_lock one_at_a_time(making);
  Handle<GstElement> pipeline = adopt(gst_pipeline_new(nullptr));
  const Handle<GstBus> bus =
      adopt(static_cast<GstBus*>(g_object_new(GST_TYPE_BUS, "enable-async", FALSE, nullptr)));
  const auto take = [](GstBus*, GstMessage* message, gpointer data) {
    Handle<GstMessage> own(message);
    constexpr int kWanted = GST_MESSAGE_ERROR | GST_MESSAGE_EOS | GST_MESSAGE_ELEMENT;
    if (GST_MESSAGE_TYPE_IS_EXTENDED(message) || (message->type & kWanted) == 0)
      return GST_BUS_DROP;
    Inbox& inbox = *static_cast<Inbox*>(data);
    const std::scoped_lock lock(inbox.mutex_);
    inbox.messages_.push_back(std::move(own));
    inbox.changed_.notify_one();
    return GST_BUS_DROP;
  };
  gst_bus_set_sync_handler(bus.get(), take, this, nullptr);
  gst_element_set_bus(pipeline.get(), bus.get());
  return pipeline;
}

void Inbox::wake() {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_woken_, true)) return;
  lock.unlock();
  changed_.notify_one();
}

Handle<GstMessage> Inbox::wait(std::int64_t timeout_ns) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::nanoseconds(timeout_ns),
                    [this] { return is_woken_ || !messages_.empty(); });
  is_woken_ = false;
  if (messages_.empty()) return nullptr;
  Handle<GstMessage> message = std::move(messages_.front());
  messages_.pop_front();
  return message;
}

}  // namespace penstock::gst
