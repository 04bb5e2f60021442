// Stands in for dumpcap.exe under Wine. As dumpcap does, it writes its last packets only when it is asked to end.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

static volatile BOOL must_end;

static BOOL WINAPI on_console_event(DWORD event) {
    must_end = TRUE;
    return TRUE;
}

int main(int count, char **arguments) {
    if (count == 2 && strcmp(arguments[1], "--try-ctrl-break") == 0) {
        FreeConsole();
        AllocConsole();
        SetConsoleCtrlHandler(on_console_event, TRUE);
        return GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, 0) ? 0 : 1;
    }
    SetConsoleCtrlHandler(on_console_event, TRUE);
    _setmode(_fileno(stdout), _O_BINARY);
    FILE *capture = fopen("match.pcap", "rb");
    for (int header_bytes = 24; header_bytes > 0; header_bytes--) putchar(fgetc(capture));
    fflush(stdout);
    while (!must_end) Sleep(20);
    for (int byte; (byte = fgetc(capture)) != EOF;) putchar(byte);
    return 0;
}
