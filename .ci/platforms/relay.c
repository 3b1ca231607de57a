/* A Windows program that stands for zig.exe, and has relay.sh run a compiler of Linux in its place.

   The real one cannot build under Wine 8, which lacks its way of renaming files. Wine can start a program of Linux, but
   can neither wait for it nor give it pipes. So everything passes through a folder. It uses no C library. */
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static char buffer[4096], folder[MAX_PATH], script[MAX_PATH];
static STARTUPINFOA startup = {sizeof startup};
static PROCESS_INFORMATION process;

static HANDLE open_file(const char *name) {
    return CreateFileA(name, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ, 0, OPEN_ALWAYS, 0, 0);
}

static int exists(const char *name) { return GetFileAttributesA(name) != INVALID_FILE_ATTRIBUTES; }

static void copy(HANDLE from, HANDLE to) {
    for (DWORD size; ReadFile(from, buffer, sizeof buffer, &size, 0) && size;) WriteFile(to, buffer, size, &size, 0);
}

void mainCRTStartup(void) {
    GetEnvironmentVariableA("ZIG_LOCAL_CACHE_DIR", folder, MAX_PATH); /* tinygraph makes a new one for each run */
    GetEnvironmentVariableA("RELAY_SCRIPT", script, MAX_PATH);
    if (!SetCurrentDirectoryA(folder)) ExitProcess(1);

    WriteFile(open_file("command"), GetCommandLineA(), lstrlenA(GetCommandLineA()), &(DWORD){0}, 0);
    copy(GetStdHandle(STD_INPUT_HANDLE), open_file("input"));
    if (!CreateProcessA(script, 0, 0, 0, 0, 0, 0, 0, &startup, &process)) ExitProcess(1);
    while (!exists("done")) Sleep(50);

    copy(open_file("output"), GetStdHandle(STD_OUTPUT_HANDLE));
    copy(open_file("errors"), GetStdHandle(STD_ERROR_HANDLE));
    ExitProcess(exists("failed"));
}
