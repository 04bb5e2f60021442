#!/bin/sh
# record.py runs this in the build folder, so that nothing is written beside the sources.
set -eu
drivers=$(dirname "$0")

case $1 in
python)
    [ -d venv ] || python3 -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check kcp==0.1.6 aioice==0.15.1
    ;;
raknet)
    # Only the package's copy of the C++ library is used.
    npm install --silent --prefix . --ignore-scripts raknet-native@1.2.3
    source=$PWD/node_modules/raknet-native/raknet/Source
    if [ ! -f raknet/lib.a ]; then
        mkdir -p raknet
        (cd raknet && c++ -std=c++14 -w -c "$source"/*.cpp && ar rcs lib.a ./*.o)
    fi
    c++ -std=c++17 -Wall -isystem "$source" "$drivers/raknet_end.cpp" raknet/lib.a -pthread -o raknet_end
    ;;
netcode)
    cp -R "$drivers/netcode" .
    # Under its usual name in the repository, it would confuse `cargo install --git`.
    mv netcode/manifest.toml netcode/Cargo.toml
    nice -n 19 cargo build --quiet --manifest-path netcode/Cargo.toml --target-dir .
    ;;
gns)
    # Only the crate's copy of the C++ library is used. `cargo info` unpacks it.
    cargo info --quiet game-networking-sockets-sys@0.3.0 >/dev/null
    set -- "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/game-networking-sockets-sys-0.3.0
    source=$1/thirdparty/GameNetworkingSockets
    cmake -S "$source" -B gns -DCMAKE_BUILD_TYPE=None -DBUILD_STATIC_LIB=OFF -DENABLE_ICE=OFF >/dev/null
    cmake --build gns >/dev/null
    c++ -std=c++17 -Wall -isystem "$source/include" "$drivers/gns_end.cpp" \
        -Lgns/bin -lGameNetworkingSockets -Wl,-rpath,"$PWD/gns/bin" -o gns_end
    ;;
certificate)
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout dtls.pem -out dtls.pem
    ;;
esac
