/* gcc enet_types.c -lenet. Channel 0: first byte is the type. Channel 1: first byte is an entity id. */
#include <enet/enet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static ENetHost *host; static ENetPeer *peer; static int gone, sent[7];
static const char *names[] = {"entity", "state", "score", "input", "chat", "event", "ready"};
static void pump(unsigned ms) {
    ENetEvent e;
    for (unsigned end = enet_time_get() + ms; enet_time_get() < end;)
        if (enet_host_service(host, &e, 2) > 0) {
            if (e.type == ENET_EVENT_TYPE_CONNECT) peer = e.peer;
            if (e.type == ENET_EVENT_TYPE_RECEIVE) enet_packet_destroy(e.packet);
            if (e.type == ENET_EVENT_TYPE_DISCONNECT) gone = 1;
        }
}
static void put(int type, int first, int size, int t, int reliable) {
    unsigned char b[128] = {first, t}; float x = t * 1.5f + first;
    for (int i = 3; i + 4 <= size; i += 4, x += 10) memcpy(b + i, &x, 4);
    if (type == 4) strcpy((char *)b + 1, "good game, well played hahahahahahahahahahahaha");
    if (!enet_peer_send(peer, type == 0, enet_packet_create(b, size, reliable ? ENET_PACKET_FLAG_RELIABLE : 0))) sent[type]++;
}
int main(int argc, char **argv) {
    int server = argc > 1 && !strcmp(argv[1], "server");
    ENetAddress a = {.port = atoi(getenv("PORT"))};
    enet_initialize(); enet_address_set_host(&a, getenv("HOST"));
    host = enet_host_create(server ? &a : NULL, 1, 2, 0, 0);
    if (!server) enet_host_connect(host, &a, 2, 0);
    puts("READY"); fflush(stdout);
    while (!peer) pump(5);
    enet_peer_throttle_configure(peer, 5000, 2, 0); /* never drop unreliable packets */
    for (int t = 0; t < 120; t++) {
        if (server) {
            put(1, 1, 43, t, 0);
            if (t % 10 == 5) put(2, 2, 7, t, 1);
            if (t % 6 == 2) put(5, 5, 23, t, 1);
            for (int id = 0; id < 8; id++) put(0, id, 15, t, 0);
        } else {
            put(3, 3, 11, t, 0);
            if (t % 15 == 7) put(4, 4, 30 + t % 11, t, 1);
            if (t % 10 == 0) put(6, 6, 2, t, 1);
        }
        pump(50);
    }
    pump(500);
    if (!server) enet_peer_disconnect(peer, 0);
    while (!gone) pump(50);
    for (int i = 0, n = 0; i < 7; i++) if (sent[i]) printf("%s\"%s\":%d", n++ ? "," : "SENT {", names[i], sent[i]);
    puts("}");
}
