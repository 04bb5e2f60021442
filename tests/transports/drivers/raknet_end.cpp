#include <MessageIdentifiers.h>
#include <RakPeerInterface.h>

#include "game.h"

int main(int, char **argv) {
    const bool is_server = std::string(argv[1]) == "server";
    std::srand(1 + is_server);
    auto *peer = RakNet::RakPeerInterface::GetInstance();
    RakNet::SocketDescriptor socket(is_server ? std::atoi(argv[2]) : 0, "127.0.0.1");
    if (peer->Startup(1, &socket, 1) != RakNet::RAKNET_STARTED) return 1;
    if (is_server) peer->SetMaximumIncomingConnections(1);
    else peer->Connect("127.0.0.1", std::atoi(argv[3]), nullptr, 0);

    auto other = RakNet::UNASSIGNED_RAKNET_GUID;
    play(
        [&] {
            while (auto *packet = peer->Receive()) {
                const int kind = packet->data[0];
                if (kind == ID_NEW_INCOMING_CONNECTION || kind == ID_CONNECTION_REQUEST_ACCEPTED) other = packet->guid;
                peer->DeallocatePacket(packet);
            }
        },
        [&](std::string &message, bool is_reliable) {
            if (other == RakNet::UNASSIGNED_RAKNET_GUID) return;
            // The library takes a lower first byte for a message of its own.
            message[0] = static_cast<char>(ID_USER_PACKET_ENUM);
            const auto reliability = is_reliable ? RELIABLE_ORDERED : UNRELIABLE_SEQUENCED;
            peer->Send(message.data(), message.size(), HIGH_PRIORITY, reliability, 0, other, false);
        });
}
