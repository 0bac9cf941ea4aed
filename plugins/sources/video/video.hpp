#pragma once

#include <memory>

#include "pipeline/api/registry.hpp"
#include "plugins/media/pool/decoder_pool.hpp"

namespace penstock {

/// The source type `video`, whose sources all decode in `pool`.
SourceType video_type(std::shared_ptr<media::DecoderPool> pool);

}  // namespace penstock
