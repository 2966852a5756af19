# What the scripts of this folder share. They work in build/release, from the top of the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
work="$PWD/build/release"
mkdir -p "$work"

conda="$(command -v micromamba || command -v mamba || command -v conda)" ||
  { echo "Install micromamba, mamba or conda." >&2; exit 1; }

# Usage: environment NAME PACKAGE... Makes $work/NAME of conda-forge's packages, unless it exists.
environment() {
  [ -d "$work/$1/bin" ] || "$conda" create -y -q -p "$work/$1" -c conda-forge "${@:2}"
}

# A compiler, and the glibc that manylinux_2_28 names.
triple="$(uname -m)-conda-linux-gnu"
manylinux_tools() {
  local platform=linux-aarch64
  [ "$(uname -m)" = aarch64 ] || platform=linux-64
  environment manylinux "gcc_impl_$platform=12" "sysroot_$platform=2.28" python=3.11 pip
}
