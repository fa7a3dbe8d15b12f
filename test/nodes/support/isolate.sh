#!/usr/bin/env bash
# Runs a command where it can reach no network and write no file of the host's. All of it ends when the command
# does or when standard input closes, which the kernel sees to however the caller ends.
# NODETIDE_TEST_CGROUPS has a line for each hierarchy: type, mount options, mount point, and the run's own cgroup.
set -euo pipefail

if (($$ != 1)); then
  trap : HUP INT TERM PIPE
  status=0
  unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc bash "$0" "$@" || status=$?
  while read -r _ _ _ cgroup; do
    [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete
  done <<<"$NODETIDE_TEST_CGROUPS"
  exit "$status"
fi

# The run's files live in memory, and this also hides the sockets of the host's own daemons.
mount -t tmpfs tmpfs /run
mkdir /run/tmp /run/bin /run/containerd
export TMPDIR=/run/tmp
# A machine's own /var/lib may hide the tool cache.
touch /run/bin/kubelet
mount --bind "$KUBELET" /run/bin/kubelet

while read -r type _ _ cgroup; do
  mkdir -p "$cgroup"
  if [[ $type == cgroup && -f $cgroup/cpuset.cpus ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$cgroup/../$file" >"$cgroup/$file"; done
  fi
  mount --bind "$cgroup" "$cgroup"
done <<<"$NODETIDE_TEST_CGROUPS"
while read -r target; do
  [[ $target =~ ^/(proc|dev|run)(/|$) || $target == */nodetide-nodes-* ]] || mount -o remount,bind,ro "$(printf %b "$target")"
done < <(findmnt --raw --noheadings --output TARGET)

ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward

"$@" </dev/null &
read -r _ <&0 &
wait -n
