#!/usr/bin/env bash
# Installs the programs that `make check-deploy` runs. For Debian, as root, with micromamba.
set -euo pipefail
tools=$1

if [ "$(id -u)" != 0 ]; then
  echo "The deployment checks need root, to build images and make namespaces." >&2
  exit 1
fi

if ! hash buildah bwrap debootstrap ip openssl prometheus promtool 2>/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    bubblewrap buildah debootstrap iproute2 openssl prometheus
fi

if [ ! -x "$tools/bin/kube-apiserver" ] || [ ! -x "$tools/bin/uv" ]; then
  if ! hash micromamba 2>/dev/null; then
    echo "Install micromamba, which fetches the Kubernetes programs from conda-forge." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
    etcd kubernetes-client=1.34 kubernetes-server=1.34 uv
fi
