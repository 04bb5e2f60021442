#!/bin/bash
# record.sh NAME PORT 'server command' 'client command' (as root, from the output directory)
# Servers print READY. Both sides print "SENT {counts}" and exit by themselves.
set -eu
export NAME=$1 PORT=$2 HOST=10.77.0.1 KEYS=$PWD/$1.keys
s=rec-s-$$ c=rec-c-$$ pids=
trap 'kill $pids 2>/dev/null || :; ip netns del $s; ip netns del $c' EXIT
mkdir -p log; rm -f "$KEYS" log/$NAME.*
[ -f cert.pem ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
  -subj /CN=game.test -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:$HOST -keyout key.pem -out cert.pem 2>/dev/null
ip netns add $s; ip netns add $c
ip link add v0 netns $s type veth peer name v0 netns $c
i=1; for n in $s $c; do
  ip -n $n addr add 10.77.0.$((i++))/24 dev v0; ip -n $n link set v0 up; ip -n $n link set lo up
  ip netns exec $n ethtool -K v0 tso off gso off gro off tx off rx off >/dev/null
done
ip netns exec $s tcpdump -Z root -i v0 -U -w log/$NAME.pcap port $PORT 2>log/$NAME.tcpdump & dump=$!
ip netns exec $s timeout 60 $3 >log/$NAME.server 2>&1 & server=$!
pids="$dump $server"
for _ in $(seq 100); do grep -qs READY log/$NAME.server && grep -qs listening log/$NAME.tcpdump && break; sleep .2; done
ip netns exec $c timeout 40 $4 >log/$NAME.client 2>&1
wait $server; sleep 1.5; kill -INT $dump; wait $dump; pids=
gzip -9n <log/$NAME.pcap >$NAME.pcap.gz
