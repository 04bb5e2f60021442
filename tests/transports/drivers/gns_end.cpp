#include <steam/steamnetworkingsockets.h>
#include <steam/isteamnetworkingutils.h>

#include "game.h"

static bool is_server;
static HSteamNetConnection connection = k_HSteamNetConnection_Invalid;

static void on_status(SteamNetConnectionStatusChangedCallback_t *change) {
    const auto state = change->m_info.m_eState;
    if (is_server && state == k_ESteamNetworkingConnectionState_Connecting)
        SteamNetworkingSockets()->AcceptConnection(change->m_hConn);
    if (state == k_ESteamNetworkingConnectionState_Connected) connection = change->m_hConn;
}

int main(int argc, char **argv) {
    is_server = std::string(argv[1]) == "server";
    std::srand(1 + is_server);
    SteamNetworkingErrMsg error;
    if (!GameNetworkingSockets_Init(nullptr, error)) return 1;
    if (argc > 4 && std::string(argv[4]) == "spacing")
        SteamNetworkingUtils()->SetGlobalConfigValueInt32(k_ESteamNetworkingConfig_SendTimeSincePreviousPacket, 1);
    auto *sockets = SteamNetworkingSockets();
    SteamNetworkingIPAddr address;
    address.SetIPv4(0x7f000001, std::atoi(argv[is_server ? 2 : 3]));
    SteamNetworkingConfigValue_t option;
    option.SetPtr(k_ESteamNetworkingConfig_Callback_ConnectionStatusChanged, reinterpret_cast<void *>(on_status));
    if (is_server) sockets->CreateListenSocketIP(address, 1, &option);
    else sockets->ConnectByIPAddress(address, 1, &option);

    play(
        [&] {
            sockets->RunCallbacks();
            SteamNetworkingMessage_t *message;
            while (connection && sockets->ReceiveMessagesOnConnection(connection, &message, 1) > 0) message->Release();
        },
        [&](std::string &message, bool is_reliable) {
            const int flags = is_reliable ? k_nSteamNetworkingSend_Reliable : k_nSteamNetworkingSend_Unreliable;
            if (connection) sockets->SendMessageToConnection(connection, message.data(), message.size(), flags, nullptr);
        });
}
