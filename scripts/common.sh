# What the scripts share. Sourcing it moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=$PWD/build/venv

say() { printf '\n==> %s (%d:%02d)\n' "$*" $((SECONDS / 60)) $((SECONDS % 60)) >&2; }

die() {
  echo "$0: $*" >&2
  exit 2
}

# install_debian PACKAGE...: installs those that are missing.
install_debian() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian; assuming that the equivalents of these are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# install_python FOLDER LIST [PYTHON]: fills a virtual environment from a requirements file, unless
# that has been done since the file last changed.
install_python() {
  local installed=$1/installed-${2##*/}
  [[ -x $1/bin/python && -e $1/bin/pip ]] || "${3:-python3}" -m venv --clear "$1"
  cmp -s "$2" "$installed" && return
  say "Installing $2 into ${1#"$PWD"/}"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check --no-warn-conflicts -r "$2"
  cp "$2" "$installed"
}

# install_demo_data FOLDER: puts the demo's data set into a virtual environment.
install_demo_data() { PIP_NO_DEPS=1 install_python "$1" scripts/packages/demo.txt; }

install_build_packages() {
  local packages
  mapfile -t packages < <(grep -v '^#' scripts/packages/debian.txt)
  install_debian "${packages[@]}"
}

# What the package needs to build and to run.
package_requirements() {
  python3 - <<'END'
import tomllib

with open("pyproject.toml", "rb") as file:
    settings = tomllib.load(file)
print(*settings["build-system"]["requires"], *settings["project"]["dependencies"], sep="\n")
END
}

# build PRESET [TARGET...]: installs what is missing, builds, and puts the result on the paths.
build() {
  local preset=$1
  shift
  install_build_packages
  mkdir -p build
  package_requirements >build/package.txt
  install_python "$venv" build/package.txt
  say "Building in build/$preset"
  cmake --preset "$preset" --log-level=WARNING \
    -DSHOAL_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" --target "${@:-all}"
  export PATH=$PWD/build/$preset/bin:$venv/bin:$PATH
  export PYTHONPATH=$PWD/build/$preset/python
  # Without cached bytecode, each of the many processes that follow compiles all that it imports.
  unset PYTHONDONTWRITEBYTECODE
}

# Tests fork, and ask for more memory than there is, on purpose.
set_sanitizer_options() {
  export ASAN_OPTIONS=allocator_may_return_null=1
  # GCC 12's leak checker guesses where a library's thread-local blocks end, and may crash on that.
  ASAN_OPTIONS+=:intercept_tls_get_addr=0
  export UBSAN_OPTIONS=print_stacktrace=1
  export TSAN_OPTIONS="allocator_may_return_null=1 die_after_fork=0 halt_on_error=1"
  TSAN_OPTIONS+=" suppressions='$PWD/scripts/tsan-suppressions.txt'"
}
