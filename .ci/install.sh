# shellcheck shell=bash
# Ways to get a program that the checks need. Each does nothing if the program is there already.

# Ignored by git. Keep it between runs to save the downloads.
TOOLS=${WOODLOT_CI_TOOLS:-$PWD/.tools}

# from_debian PROGRAM PACKAGE...
from_debian() {
    local program=$1
    shift
    if ! command -v "$program" > /dev/null; then
        [[ $EUID == 0 ]] || { echo "$program is missing. As root: apt-get install $*" >&2 && return 1; }
        apt-get update --quiet=2
        DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --no-install-recommends "$@"
    fi
}

# from_conda_forge PROGRAM PACKAGE
from_conda_forge() {
    PATH=$PATH:$TOOLS/$1/bin
    command -v "$1" > /dev/null || from_conda_forge_into "$TOOLS/$1" "$2"
}

# from_conda_forge_into FOLDER PACKAGE
from_conda_forge_into() {
    [[ -d $1/bin ]] ||
        micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2"
}

# python_environment NAME PIP_ARGUMENT... fills $TOOLS/NAME, for packages whose pins clash with ours.
python_environment() {
    local folder=$TOOLS/$1
    shift
    [[ -x $folder/bin/pip ]] || "${PYTHON:-python3}" -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
}
