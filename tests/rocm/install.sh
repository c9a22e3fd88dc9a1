#!/usr/bin/env bash
# Puts what these tests need in a folder, to be named by ROCM_PATH. It runs on Debian, and changes nothing else.
set -euo pipefail
root=$(realpath -m "${1:?name a folder}")
[ -e "$root/include/hip/hiprtc.h" ] && exit

micromamba create --quiet --yes --prefix "$root" --channel conda-forge hip-runtime-amd=6.3.3

# conda-forge leaves out the headers, and forky is the first Debian to have those of ROCm 6.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:?run apt-get update first} forky main" >sources.list
apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$work" -o Dir::State::Lists="$work/lists"
    -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-)
"${apt[@]}" update
"${apt[@]}" download libamdhip64-dev
dpkg-deb --extract libamdhip64-dev_*.deb .
cp -r usr/include/hip "$root/include"
