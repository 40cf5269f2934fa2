#!/bin/sh
# enter.sh FILES TOOLS PROGRAM [ARG...]
# The first process in a node's namespaces. It becomes their root, lays out their files and runs PROGRAM.
# This script is in FILES too.
set -eu

if [ "$1" != --as-root ]; then
  # Only the caller's own user may be able to reach these two folders, so they are opened before it is given up.
  exec 3<"$1" 4<"$2"
  export TOOLS_OUTSIDE="$2"
  shift 2
  until grep -q . /proc/self/gid_map; do sleep 0.05; done
  exec setpriv --reuid=0 --regid=0 --clear-groups --inh-caps=-all --ambient-caps=-all --pdeathsig=keep \
    sh /proc/self/fd/3/enter.sh --as-root "$@"
fi
shift

cd /
mount --make-rshared /
# All that the node writes is in memory, and goes with its last process.
for folder in /run /var/lib /var/log /opt /tmp; do
  mount -t tmpfs tmpfs "$folder"
done
mkdir -p /opt/files "$HOME/.cache/bucketwright/tools"
mount --no-canonicalize --bind /proc/self/fd/3 /opt/files
mount --no-canonicalize --bind /proc/self/fd/4 "$HOME/.cache/bucketwright/tools"
# Ceph's launchers name the tools by their path outside. An empty folder takes the place of the one that is shut to us.
above=$TOOLS_OUTSIDE
until [ -d "$above" ]; do above=$(dirname "$above"); done
if [ "$above" != "$TOOLS_OUTSIDE" ]; then
  [ -w "$above" ] || mount -t tmpfs tmpfs "$above"
  mkdir -p "$TOOLS_OUTSIDE"
  mount --no-canonicalize --bind /proc/self/fd/4 "$TOOLS_OUTSIDE"
fi
exec 3<&- 4<&-
ip link set lo up

cd /opt/files
# This shell stays, to reap the processes that containerd leaves to it.
"$@"
