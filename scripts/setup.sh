# shellcheck shell=bash
# Sourced by the other scripts: moves to the checkout's root, installs what a build needs, and
# points cargo at a prebuilt RocksDB where conda-forge can supply one.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Outside the checkout, so that every clone shares it.
tools=${ASSOCDB_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/assocdb}
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# need_debian PACKAGE...: installs those that are missing. Other systems bring their own.
need_debian() {
    command -v apt-get >/dev/null || return 0
    local package missing=() sudo=()
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    echo "Installing with apt-get: ${missing[*]}" >&2
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >&2
}

# need_conda NAME PACKAGE...: makes the environment $tools/NAME, unless it is there.
need_conda() {
    local prefix=$tools/$1
    shift
    [[ -e $prefix/.complete ]] && return
    [[ $conda ]] || { echo "Install micromamba or conda, to get: $*" >&2 && return 1; }
    echo "Installing from conda-forge into $prefix: $*" >&2
    rm -rf "$prefix"
    "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 &&
        touch "$prefix/.complete"
}

need_debian g++ libclang-dev

# The version that the `rocksdb` crate bundles, and whose headers it binds.
rocksdb=11.8.1
if [[ -z ${ROCKSDB_LIB_DIR:-} ]]; then
    if [[ $conda ]] && need_conda "rocksdb-$rocksdb" "rocksdb=$rocksdb"; then
        export ROCKSDB_LIB_DIR=$tools/rocksdb-$rocksdb/lib
    else
        echo "RocksDB is built from source: about 15 minutes on 2 cores, the first time." >&2
        echo "With micromamba or conda on the PATH, a prebuilt one is used." >&2
    fi
fi
if [[ -n ${ROCKSDB_LIB_DIR:-} ]]; then
    rpath="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
    [[ ${RUSTFLAGS:-} == *"$rpath"* ]] || export RUSTFLAGS="${RUSTFLAGS:-} $rpath"
    [[ ${RUSTDOCFLAGS:-} == *"$rpath"* ]] || export RUSTDOCFLAGS="${RUSTDOCFLAGS:-} $rpath"
fi
