#pragma once
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

// One message in three is reliable, so that a recording has both loss that is repaired and loss that is not.
template <class Poll, class Send> [[noreturn]] void play(Poll poll, Send send) {
    auto wake = std::chrono::steady_clock::now();
    for (;;) {
        poll();
        std::string message(60 + std::rand() % 141, 0);
        for (char &byte : message) byte = static_cast<char>(std::rand());
        send(message, std::rand() % 3 == 0);
        // With even ticks, data and acknowledgements alternate, and every 20th datagram is always of one kind.
        std::this_thread::sleep_until(wake += std::chrono::milliseconds(35 + std::rand() % 31));
    }
}
