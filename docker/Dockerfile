# From the repository's root:
#
#   docker build -f docker/Dockerfile -t penstock .
#   docker build -f docker/Dockerfile -t penstock:cpu --build-arg VARIANT=cpu .

ARG VARIANT=cuda
# The first needs nvcc and cuDNN's headers. The second needs cuFFT, nvJPEG, cuBLAS and cuDNN, on
# the same distribution.
ARG CUDA_BUILD_IMAGE=nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04
ARG CUDA_RUNTIME_IMAGE=nvidia/cuda:13.0.2-cudnn-runtime-ubuntu24.04
ARG CPU_IMAGE=debian:12-slim

FROM ${CUDA_BUILD_IMAGE} AS cuda-build
# A builder has no GPU by which to choose ONNX Runtime's build: cuda13, cuda12, or cpu, as on Arm.
ARG ONNXRUNTIME=cuda13
ENV WITH_CUDA=ON PENSTOCK_ONNXRUNTIME=${ONNXRUNTIME}

FROM ${CPU_IMAGE} AS cpu-build
ENV WITH_CUDA=OFF

FROM ${CUDA_RUNTIME_IMAGE} AS cuda-runtime
# With `video`, NVIDIA's container runtime also brings the driver's decoding library.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

FROM ${CPU_IMAGE} AS cpu-runtime

FROM ${VARIANT}-build AS build
WORKDIR /src
# Downloads first, so that a change to the code does not repeat them.
COPY scripts/common.sh scripts/fetch-cudnn scripts/fetch-nvjpeg scripts/fetch-onnxruntime scripts/
RUN bash -c '. scripts/common.sh && install_missing "${build_packages[@]}"' \
  && scripts/fetch-cudnn \
  && scripts/fetch-nvjpeg \
  && scripts/fetch-onnxruntime
COPY . .
# For one kind of GPU, -DPENSTOCK_ALL_GPUS=OFF -DCMAKE_CUDA_ARCHITECTURES=89 builds sooner.
ARG CMAKE_OPTIONS=""
# Compilers at a time. By default one a core, as memory allows.
ARG CMAKE_BUILD_PARALLEL_LEVEL=""
RUN bash -c '. scripts/common.sh \
  && configure build -DPENSTOCK_CUDA=$WITH_CUDA -DPENSTOCK_ALL_GPUS=ON -DPENSTOCK_TESTS=OFF \
    $CMAKE_OPTIONS \
  && compile build package'

FROM ${VARIANT}-runtime
# The package names the libraries that it needs, and the base image decides their versions.
# hadolint ignore=DL3008
RUN --mount=from=build,source=/src/build,target=/build \
  apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /build/*.deb curl \
    python3 python3-numpy \
  && rm -rf /var/lib/apt/lists/* \
  && groupadd --gid 10001 penstock \
  && useradd --uid 10001 --gid 10001 --home-dir /var/lib/penstock penstock \
  && install -d -o 10001 -g 10001 /var/lib/penstock

# These are loaded at run time, so nothing else would notice a base image that lacks one.
ARG VARIANT
RUN [ "$VARIANT" = cpu ] || for library in libcudnn libnvjpeg libnvrtc; do \
    [ -n "$(find /usr -name "$library.so.*")" ] \
    || { echo "CUDA_RUNTIME_IMAGE has no $library" >&2; exit 1; }; \
  done

# Only /tmp and /var/lib/penstock are written to. The driver keeps the kernels that it compiles under
# HOME. GStreamer's list of plugins depends on the GPU, so it is made anew in each container.
ENV HOME=/var/lib/penstock XDG_CACHE_HOME=/tmp XDG_RUNTIME_DIR=/tmp
USER 10001:10001
WORKDIR /var/lib/penstock
VOLUME /var/lib/penstock
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=10m \
  CMD ["curl", "--fail-with-body", "--no-progress-meter", "--noproxy", "*", "http://127.0.0.1:9464/healthz"]
ENTRYPOINT ["penstock"]
CMD ["run", "/etc/penstock/penstock.toml", "--listen=0.0.0.0:9464"]
