#!/bin/bash
# all.sh NAME... from the directory above drivers/, with the versions in truth.json installed. Build first:
#   dotnet build drivers/signalr_h2 --artifacts-path build -o build/signalr; gcc drivers/enet_types.c -lenet -o build/enet
export PYTHONDONTWRITEBYTECODE=1
both() { drivers/record.sh $n $1 "$2 server" "$2 client"; }
for n; do case $n in
  signalr_h2) drivers/record.sh $n 5001 "dotnet build/signalr/game.dll" "node drivers/$n/client.js";;
  signalr_msgpack) both 5000 "node drivers/$n.js";;
  godot3_websocket) g="godot3-server --path drivers/godot3"; drivers/record.sh $n 9080 "env SIDE=server $g" "$g";;
  cbor_python) both 8765 "python3 drivers/$n.py";;
  cbor_node) both 8766 "node drivers/$n.js";;
  socketio_msgpack) both 3000 "node drivers/$n.js";;
  minecraft) both 25565 "node drivers/$n.js";;
  tls_framed) both 7443 "python3 drivers/$n.py";;
  quic_streams) both 4433 "python3 drivers/$n.py";;
  enet_types) both 7777 build/enet;;
esac || echo "$n failed"; done
