# shellcheck shell=sh
# Makes programs use the libraries and plugins of the bundle in the folder $bundle.

# A python stage runs the host's Python, which must have the host's libraries.
export PENSTOCK_HOST_LIBRARY_PATH="${PENSTOCK_HOST_LIBRARY_PATH-${LD_LIBRARY_PATH-}}"
export LD_LIBRARY_PATH="${bundle:?}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export GST_PLUGIN_SYSTEM_PATH="${GST_PLUGIN_SYSTEM_PATH-$bundle/lib/gstreamer-1.0}"
# The host's GIO modules and plugin scanner belong to another GLib.
export GIO_MODULE_DIR="$bundle/lib/gio"
export GST_REGISTRY_FORK=no

# The bundle may be read-only. GStreamer makes this folder, and does without it if it cannot.
cache=${XDG_CACHE_HOME:-${HOME:-$bundle}/.cache}/penstock
export GST_REGISTRY="${GST_REGISTRY:-$cache$bundle/registry.bin}"
# NVIDIA's decoders print an error each when this is unset.
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$cache}"
