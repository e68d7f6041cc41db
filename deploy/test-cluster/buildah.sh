# Sourced by the scripts that build the Dockerfile's targets, with neither Docker nor a registry.
[ -n "${OWN_MOUNTS:-}" ] || OWN_MOUNTS=1 exec unshare --mount "$0" "$@" # buildah leaves mounts behind
cd "$(dirname "$0")/../.."
tools=$PWD/.tools

buildah() {
  command buildah --root "$tools/layers" --runroot "$tools/layers-run" --storage-driver overlay "$@"
}

derive() { # NEW BASE FILE DESTINATION OPTION...
  buildah inspect --type image "$1" >/dev/null 2>&1 && return
  local container
  container=$(buildah from --pull-never "$2")
  buildah add --quiet "$container" "$3" "$4"
  buildah config "${@:5}" "$container"
  buildah commit --quiet --rm "$container" "$1" >/dev/null
}

if [ ! -f "$tools/base.tar" ]; then
  mmdebstrap --quiet --variant=essential --include=python3,python3-venv,ca-certificates,libstdc++6 \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --format=tar bookworm "$tools/base.part" /etc/apt/sources.list.d/debian.sources
  mv "$tools/base.part" "$tools/base.tar"
fi
derive localhost/base:1 scratch "$tools/base.tar" / --env PATH=/usr/local/bin:/usr/bin:/bin

# This machine's pip settings are lent to the build, and stay out of the images.
lent=(--volume "$tools/pip.conf:/etc/pip.conf:ro")
echo '[global]' >"$tools/pip.conf"
for setting in "cert=${PIP_CERT:-}" "find-links=${PIP_FIND_LINKS:-}"; do
  if [ -e "${setting#*=}" ]; then
    lent+=(--volume "${setting#*=}:/run/pip-${setting%%=*}:ro")
    echo "${setting%%=*} = /run/pip-${setting%%=*}" >>"$tools/pip.conf"
  fi
done

build() { # TARGET TAG OPTION...
  buildah build --quiet --layers --isolation chroot --pull-never --target "$1" "${lent[@]}" \
    --build-arg BASE_IMAGE=localhost/base:1 --tag "localhost/hilum/$1:$2" "${@:3}" . >/dev/null
}
