#pragma once

#include <gst/gst.h>

namespace penstock::gst {

class Playback;
struct Input;

/// Takes the threads and file descriptors of an element from the quotas, until it is destroyed. For
/// one that is in its bin and has not started. If it does not fit, it is kept from starting, and
/// then this throws `SourceError`.
void charge_for(Playback& playback, const Input& input, GstElement* element);

}  // namespace penstock::gst
