# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts use these variables.
# Shared by the scripts. All that it prints goes to standard error, which leaves standard output to
# the records.

set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build=$root/build

# The names are the same on Debian 12 and Ubuntu 24.04.
build_packages=(
  g++ cmake ninja-build pkgconf
  dpkg-dev file make # For cpack, and for building a plugin with CMake's defaults.
  libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev gstreamer1.0-tools gstreamer1.0-libav
  gstreamer1.0-plugins-{base,good,bad,ugly} ca-certificates glib-networking tzdata
  libavformat-dev libavcodec-dev libavutil-dev libswscale-dev libffmpeg-nvenc-dev
  libopencv-core-dev libopencv-imgproc-dev prometheus-cpp-dev libtomlplusplus-dev libcli11-dev
  nlohmann-json3-dev libmicrohttpd-dev libgtest-dev
  libonnx-dev libprotobuf-dev libmosquitto-dev libssl-dev libsqlite3-dev libturbojpeg0-dev
  libcurl4-openssl-dev librdkafka-dev libcsv-dev libpcap-dev
)
test_packages=(
  python3-pytest python3-pytest-xdist python3-numpy python3-scipy python3-onnx ffmpeg
  libgstrtspserver-1.0-0 openssl mosquitto mosquitto-clients kcat libfaketime
  python3-yaml python3-jsonschema python3-pil
  python3-pandas python3-matplotlib python3-pip python3-setuptools python3-wheel git jq curl
)
# Ubuntu has Chromium only as a snap. Without it, the status page's tests are skipped.
if grep -qsx ID=debian /etc/os-release; then
  test_packages+=(chromium chromium-driver python3-selenium)
fi

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

# fail STATUS MESSAGE
fail() {
  say "${@:2}"
  exit "$1"
}

# help_if_asked ARGUMENT...: the help is the comment at the top of the script.
help_if_asked() {
  if [[ ${1-} == -h || ${1-} == --help ]]; then
    sed -n '1d; /^#/!q; s/^# \?//p' "$0"
    exit 0
  fi
}

# install_missing PACKAGE...
install_missing() {
  if ! command -v dpkg-query >/dev/null; then
    say "this system has no dpkg, so install its equivalents of these yourself: $*"
    return
  fi
  local installed package missing=() as_root=()
  installed=$'\n'$(dpkg-query -W -f '${Package} ${db:Status-Status}\n')$'\n'
  for package; do
    [[ $installed == *$'\n'"$package installed"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local by_hand="as root, run: apt-get update && apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail 1 "packages are missing and there is no sudo; $by_hand"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=300)
  # One broken repository fails the update, though it may hold none of these packages.
  "${apt[@]}" update >&2 || say "could not update every package list"
  "${apt[@]}" install --no-install-recommends --no-remove "${missing[@]}" >&2 ||
    fail 1 "could not install the packages; $by_hand"
  # That package starts a broker, now and at every boot. The tests start their own.
  if [[ " ${missing[*]} " == *" mosquitto "* ]]; then
    "${as_root[@]}" sh -c 'invoke-rc.d mosquitto stop; update-rc.d mosquitto disable' >&2 ||
      say "could not turn off the system's mosquitto service, which the tests do not need"
  fi
}

# cuda_major BUILD_FOLDER: that of the nvcc which would build there. Nothing if there is none.
cuda_major() {
  local banner
  banner=$(run_nvcc --version 2>/dev/null) || true
  if ! grep -qsx 'PENSTOCK_CUDA:[A-Z]*=OFF' "$1/CMakeCache.txt" &&
    [[ $banner =~ release\ ([0-9]+)\. ]]; then
    echo "${BASH_REMATCH[1]}"
  fi
}

run_nvcc() { PATH=$PATH:/usr/local/cuda/bin "${CUDACXX:-nvcc}" "$@"; }

# nvcc_has HEADER: it knows best where its headers are.
nvcc_has() {
  run_nvcc ${CUDAHOSTCXX:+"-ccbin=$CUDAHOSTCXX"} -E -x cu -include "$1" /dev/null &>/dev/null
}

# fetch_wheel FOLDER MARK ARRANGE PACKAGE==VERSION PYTHON HASH...
#
# Fills FOLDER from a wheel that has one of the hashes, unless its file VERSION already holds MARK.
# `ARRANGE UNPACKED NEW` moves what is wanted. FOLDER changes only if all went well. Naming the
# version of Python picks the same wheel on every system; no Python is needed to use it.
fetch_wheel() (
  local folder=$1 mark=$2 arrange=$3 wanted=$4 python=$5 hashes=("${@:6}")
  if grep -qsxF "$mark" "$folder/VERSION"; then exit 0; fi
  # A caller's `||` turns `set -e` off in here, so each step is chained.
  install_missing python3-pip ca-certificates && mkdir -p "$(dirname "$folder")" &&
    partial=$(mktemp -d "$folder.XXXXXX") || exit
  trap 'rm -rf "$partial"' EXIT

  say "fetching $wanted"
  echo "$wanted ${hashes[*]/#/--hash=sha256:}" >"$partial/wanted.txt" &&
    /usr/bin/python3 -m pip download --quiet --disable-pip-version-check --retries 1 --no-deps \
      --only-binary :all: --python-version "$python" --dest "$partial" \
      --requirement "$partial/wanted.txt" >&2 &&
    /usr/bin/python3 -m zipfile --extract "$partial"/*.whl "$partial/wheel" &&
    mkdir "$partial/new" && "$arrange" "$partial/wheel" "$partial/new" &&
    echo "$mark" >"$partial/new/VERSION" && rm -rf "$folder" && mv "$partial/new" "$folder"
)

# fetch_optional BUILD_FOLDER: what a build can do without. Each script says what is lost.
fetch_optional() {
  "$root/scripts/fetch-onnxruntime" "$1" || true
  "$root/scripts/fetch-nvjpeg" "$1" || true
  "$root/scripts/fetch-cudnn" "$1" || true
}

# One job a core, as long as each has 1.5 GiB: compilers peak near that on the largest files.
parallel_jobs() {
  if [[ ${CMAKE_BUILD_PARALLEL_LEVEL-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local bytes limit file jobs cores
  bytes=$(($(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo) * 1024))
  # In a container, /proc/meminfo tells of the host.
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if [[ -r $file ]] && limit=$(<"$file") && [[ $limit != max ]] && ((limit < bytes)); then
      bytes=$limit
    fi
  done
  jobs=$((bytes / (1536 << 20)))
  cores=$(nproc)
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

# configure FOLDER [CMAKE_OPTION...]: CMake says whether the build has CUDA, and if not, why.
configure() {
  CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S "$root" -B "$@" >&2
}

# compile FOLDER TARGET...
compile() {
  cmake --build "$1" --parallel "$(parallel_jobs)" --target "${@:2}" >&2
}

# run_ctest FOLDER: CTest counts programs, so GoogleTest's own counts follow.
run_ctest() {
  local status=0
  ctest --test-dir "$1" --parallel "$(parallel_jobs)" --output-on-failure --no-tests=error || status=$?
  awk '/^[0-9]+\/[0-9]+ Test: / { name = $3; names[++count] = name }
       /^\[  PASSED  \] [0-9]+ test/ { passed[name] = $4; ended[name] = 1 }
       /^\[  FAILED  \] [0-9]+ test/ { failed[name] = $4 }
       /^\[  SKIPPED \] [0-9]+ test/ { skipped[name] = $4 }
       END {
         for (i = 1; i <= count; i++) {
           name = names[i]
           if (!ended[name]) print name ": did not finish"
           else printf "%s: %d passed, %d failed, %d skipped\n", name, passed[name], failed[name], skipped[name]
         }
       }' "$1/Testing/Temporary/LastTest.log"
  return "$status"
}
