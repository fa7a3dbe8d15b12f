#!/usr/bin/env bash
# One boot of one machine, from its folder. It becomes process 1 of new namespaces, so its end is a power cut.
# The arguments are the kubelet's.
set -euo pipefail

if [[ -z ${STAGE-} ]]; then
  while read -r type _ _ run; do
    # Those of an earlier boot.
    [[ ! -d $run/$MACHINE ]] || find "$run/$MACHINE" -depth -type d -delete
    mkdir "$run/$MACHINE"
    if [[ $type == cgroup2 ]]; then
      echo +cpu +cpuset +memory +pids >"$run/cgroup.subtree_control"
    elif [[ -f $run/cpuset.cpus ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$run/$file" >"$run/$MACHINE/$file"; done
    fi
    echo 0 >"$run/$MACHINE/cgroup.procs"
  done <<<"$NODETIDE_TEST_CGROUPS"
  STAGE=cgroups exec unshare --net --mount --uts --ipc --cgroup bash "$0" "$@"
fi

if [[ $STAGE == cgroups ]]; then
  # From here, the machine's own cgroup is the root of each hierarchy.
  umount --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r type options mount_point _; do
    mkdir -p "$mount_point"
    mount -t "$type" -o "$options" "$type" "$mount_point"
    if [[ $type == cgroup2 ]]; then
      mkdir "$mount_point/system"
      echo 0 >"$mount_point/system/cgroup.procs"
      echo +cpu +cpuset +memory +pids >"$mount_point/cgroup.subtree_control"
    fi
  done <<<"$NODETIDE_TEST_CGROUPS"
  STAGE=init exec unshare --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi

# The kubelet insists on these values, which are the host's too. It finds them in plain files.
for folder in vm kernel fs; do mount --bind -o ro "/proc/sys/$folder" "/proc/sys/$folder"; done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  name=${setting%=*}
  echo "${setting#*=}" >"${name##*/}"
  mount --bind "${name##*/}" "/proc/sys/$name"
done

mkdir -p lib log
mount --bind lib /var/lib
mount --bind log /var/log
mount -t tmpfs tmpfs /run/containerd
mkdir -p /run/netns
mount -t tmpfs tmpfs /run/netns
cat /proc/sys/kernel/random/uuid >boot_id
mount --bind boot_id /proc/sys/kernel/random/boot_id
mount --make-rshared /

# The test plugs it in.
echo "Waiting for eth0"
until ip link set eth0 up 2>/dev/null; do sleep 0.05; done
ip link set lo up
ip address add "$ADDRESS/24" dev eth0
# No default route: only the cluster's own range leads anywhere.
ip route add 10.0.0.0/8 via "$GATEWAY"

containerd --config containerd.toml &
until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.05; done
for layout in "$IMAGES"/*; do
  tar -C "$layout" -c . | ctr --namespace k8s.io images import --base-name "docker.io/library/${layout##*/}" -
done
/run/bin/kubelet "$@" &
wait -n
