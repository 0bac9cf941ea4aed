#!/usr/bin/env bash
# dpkg-shlibdeps, less cuDNN and ONNX Runtime's GPU providers. Their libraries are optional, and it
# fails on any that this machine lacks, such as TensorRT's or the driver's.
arguments=()
for each; do
  [[ $each == */libonnxruntime_providers_* || $each == */libcudnn* ]] || arguments+=("$each")
done
exec dpkg-shlibdeps "${arguments[@]}"
