#!/usr/bin/env bash
# The set-up steps of the Makefile and of CI. Each prints one line, and its log only if it fails.
#
#   setup.sh step TITLE COMMAND...   run a command that way
#   setup.sh packages NAME...        install the Debian packages that are missing
#   setup.sh pythons                 list the Pythons at hand that are new enough, oldest first
#   setup.sh venv FOLDER [PYPROJECT] make a virtual environment that can build jaxe, or that project
#   setup.sh install FOLDER WHEEL    install jaxe and its dependencies there
set -euo pipefail

readonly OLDEST_PYTHON=3.11
readonly LOG=build/setup.log

die() {
  echo "error: $*" >&2
  exit 1
}

step() {
  local title=$1
  shift
  echo "$title..."
  mkdir -p "$(dirname $LOG)"
  "$@" >$LOG 2>&1 </dev/null && return
  tail -n 40 $LOG >&2
  die "this step failed: $title. Its whole output is in $LOG."
}

is_installed() {
  command -v "${1%-build}" >/dev/null ||
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

packages() {
  local missing=() as_root=() package
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Going on without apt. If a step fails, install your system's ${missing[*]}." >&2
    return
  fi
  if ((EUID != 0)); then
    as_root=(sudo)
    { sudo -n true || sudo -v; } 2>/dev/null ||
      die "some packages are missing. As root, run: apt-get install ${missing[*]}"
  fi
  # One unreachable source fails the update, and need not stop the installation.
  step "Installing ${missing[*]}" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    sh -c 'apt-get update; apt-get install --yes --no-install-recommends "$@"' sh "${missing[@]}"
}

# Prints nothing for an interpreter that is too old or does not run.
version_of() {
  "$1" -c "import sys; v = sys.version_info[:2]; v >= (${OLDEST_PYTHON/./,}) and print('%d.%d' % v)" \
    2>/dev/null || true
}

pythons() {
  local python version
  for python in python3 python3.{11..19} "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python3; do
    version=$(version_of "$python")
    [[ -z $version ]] || echo "$version $python"
  done | sort --stable --version-sort --key=1,1 | cut --delimiter=' ' --fields=2-
}

venv() {
  local folder=$1 python=${PYTHON:-python3} requirements
  if [[ -z ${PYTHON:-} && -z $(version_of python3) ]]; then
    [[ -n $(pythons) ]] || packages python3
    [[ -n $(pythons) ]] || packages python$OLDEST_PYTHON
    python=$(pythons | sed -n 1p)
  fi
  local version
  version=$(version_of "$python")
  [[ -n $version ]] || die "jaxe needs Python $OLDEST_PYTHON or newer. Name one with PYTHON=path."
  # Debian splits this part off its own Python.
  "$python" -c 'import ensurepip' 2>/dev/null || packages "python$version-venv"

  [[ -x $folder/bin/pip ]] || step "Creating $folder with Python $version" "$python" -m venv "$folder"
  mapfile -t requirements < <("$python" -c 'import sys, tomllib
print(*tomllib.load(open(sys.argv[1], "rb"))["build-system"]["requires"], sep="\n")' "${2:-pyproject.toml}")
  step "Installing the build tools" "$folder/bin/python" -m pip install "${requirements[@]}"
}

install() {
  # pip keeps an installed package of the same version, however its files differ.
  step "Installing jaxe in $1" \
    sh -c '"$1" -m pip uninstall --yes jaxe && "$1" -m pip install "$2"' sh "$1/bin/python" "$2"
}

case ${1:-} in
  step | packages | pythons | venv | install) "$@" ;;
  *) die "usage: setup.sh step|packages|pythons|venv|install ..." ;;
esac
