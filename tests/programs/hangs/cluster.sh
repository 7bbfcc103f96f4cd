#!/usr/bin/env bash
# Two hosts, node1 and node2, with sshd or with Slurm. This runs in namespaces that reach nothing else.
#
#   cluster.sh ssh|slurm FOLDER UNPACKED_PACKAGES
set -euo pipefail
kind=$1 folder=$2 packages=$3
cd "$folder"

mount -t overlay overlay -o "lowerdir=$packages/usr:/usr" /usr
mount -t tmpfs tmpfs /run
printf '127.0.0.1 localhost\n10.9.0.100 head\n10.9.0.1 node1\n10.9.0.2 node2\n10.9.0.3 node3\n' >hosts
mount --bind hosts /etc/hosts
hostname head
ip link set lo up
ip link add switch type bridge
ip address add 10.9.0.100/24 dev switch
ip link set switch up

if [[ $kind == ssh ]]; then
    for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done
    echo "root:x:1000:0::$folder:/bin/sh" >passwd
    echo "[node*]:2222 $(cat host.pub)" >known_hosts
    printf '%s\n' "Port 2222" "IdentityFile $folder/client" "UserKnownHostsFile $folder/known_hosts" >ssh_config
    mount --bind ssh_config /etc/ssh/ssh_config
    printf '%s\n' "Port 2222" "HostKey $folder/host" "AuthorizedKeysFile $folder/client.pub" "StrictModes no" "PidFile none" >sshd_config
    # An sshd that runs as root would need a system account.
    daemon="unshare --map-user=1000 --map-group=0 env LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$folder/passwd"
    daemon+=" NSS_WRAPPER_GROUP=/etc/group /usr/sbin/sshd -D -e -f $folder/sshd_config"
else
    printf '%s\n' ClusterName=test SlurmctldHost=head AuthType=auth/none CredType=cred/none SlurmUser=root \
        ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none SelectType=select/cons_tres \
        SlurmdParameters=config_overrides "StateSaveLocation=$folder" "SlurmdSpoolDir=$folder/%n" \
        "SlurmdPidFile=$folder/%n.pid" "SlurmctldPidFile=$folder/head.pid" "NodeName=node[1-2] CPUs=2" \
        "PartitionName=all Nodes=ALL Default=YES State=UP" >slurm.conf
    # Named only so that slurmd does not look for one. No plugin above uses control groups.
    echo CgroupPlugin=cgroup/v1 >cgroup.conf
    mkdir node1 node2
    export SLURM_CONF=$folder/slurm.conf
    /usr/sbin/slurmctld-wlm -D &
    daemon="/usr/sbin/slurmd-wlm -D"
fi

for number in 1 2; do
    mkfifo "made$number" "wired$number"
    unshare --net --uts --pid --fork --mount-proc bash -ec "
        echo >made$number; read -r <wired$number
        hostname node$number
        mount -t sysfs sysfs /sys
        ip link set lo up; ip address add 10.9.0.$number/24 dev eth0; ip link set eth0 up
        $daemon; exit" &
    read -r <"made$number"
    ip link add "port$number" master switch up type veth peer name eth0 netns $!
    echo >"wired$number"
done

if [[ $kind == ssh ]]; then
    until ssh node1 true && ssh node2 true; do sleep 0.1; done </dev/null
else
    until [[ $(sinfo --noheader --states=idle --format=%D) == 2 ]]; do sleep 0.1; done
fi
# What is sent to node3 is lost, as for a machine that has frozen.
ip neighbour replace 10.9.0.3 lladdr 02:00:00:00:00:03 dev switch
echo ready
wait
