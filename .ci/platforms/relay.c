/* A Windows program that stands for a compiler, and has relay.sh run one of Linux in its place.

   Zig's Windows program cannot build under Wine, which lacks a kind of file lock. And Wine can start a program of
   Linux, but can neither wait for it nor give it pipes. So everything passes through a folder. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static void copy(FILE *from, FILE *to) {
    for (int byte; (byte = getc(from)) != EOF;) putc(byte, to);
    fclose(from);
    fclose(to);
}

int main(int count, char **words) {
    char folder[MAX_PATH];
    snprintf(folder, sizeof folder, "%s\\%lu-%lu", getenv("RELAY_JOBS"), GetCurrentProcessId(), GetTickCount());
    if (!CreateDirectoryA(folder, 0) || !SetCurrentDirectoryA(folder)) return 1;

    FILE *arguments = fopen("arguments", "wb");
    for (int i = 1; i < count; i++) fprintf(arguments, "%s\n", words[i]);
    fclose(arguments);
    copy(stdin, fopen("input", "wb"));

    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION process;
    if (!CreateProcessA(getenv("RELAY_SCRIPT"), 0, 0, 0, 0, 0, 0, 0, &startup, &process)) return 1;
    while (GetFileAttributesA("done") == INVALID_FILE_ATTRIBUTES) Sleep(20);

    copy(fopen("output", "rb"), stdout);
    copy(fopen("errors", "rb"), stderr);
    return GetFileAttributesA("failed") != INVALID_FILE_ATTRIBUTES;
}
