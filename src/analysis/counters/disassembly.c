#include "analysis/counters/disassembly.h"

#include "base/clock.h"
#include "base/ledger.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME_LIMIT_NS (20 * SECOND_NS)

enum { LISTING_BYTES_LIMIT = 128 << 20 };

static pid_t start(int input, int output)
{
    const char *home = getenv("CUDA_HOME");
    char *in_toolkit = text_format("%s/bin/nvdisasm", home ? home : "/usr/local/cuda");
    char *arguments[] = {(char[]){"nvdisasm"}, (char[]){"-c"}, (char[]){"/dev/stdin"}, NULL};
    posix_spawn_file_actions_t actions;
    pid_t process;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (posix_spawnp(&process, arguments[0], &actions, NULL, arguments, environ) != 0 &&
        posix_spawn(&process, in_toolkit, &actions, NULL, arguments, environ) != 0)
        process = -1;
    posix_spawn_file_actions_destroy(&actions);
    free(in_toolkit);
    return process;
}

static bool read_all(int stream, struct buffer *listing)
{
    int64_t deadline_ns = clock_monotonic_ns() + TIME_LIMIT_NS;
    while (listing->count < LISTING_BYTES_LIMIT && clock_monotonic_ns() < deadline_ns) {
        char piece[1 << 16];
        if (poll(&(struct pollfd){.fd = stream, .events = POLLIN}, 1, 100) <= 0)
            continue;
        ssize_t size = read(stream, piece, sizeof piece);
        if (size <= 0)
            return size == 0;
        buffer_append(listing, piece, (size_t)size);
    }
    return false;
}

bool disassemble(const struct buffer *object, struct buffer *listing)
{
    int input = ledger_enter_descriptor(memfd_create("cubin", MFD_CLOEXEC)), output[2];
    if (input < 0)
        return false;
    bool complete = false;
    if (pwrite(input, object->items, object->count, 0) == (ssize_t)object->count &&
        pipe2(output, O_CLOEXEC) == 0) {
        pid_t process = start(input, output[1]);
        close(output[1]);
        if (process > 0) {
            complete = read_all(ledger_enter_descriptor(output[0]), listing);
            if (!complete)
                kill(process, SIGKILL);
            waitpid(process, NULL, 0);
        }
        close(output[0]);
    }
    close(input);
    return complete && listing->count;
}

/* Instructions look like:  / *0070* /  @!P0 BRA `(.L_x_14) ;  without the inner spaces. */
void disassembly_index(const char *listing, const char *symbol, struct map *instructions)
{
    char *label = text_format("\n.text.%s:\n", symbol);
    const char *line = strstr(listing, label);
    free(label);
    for (; line; line = strchr(line, '\n')) {
        line += strspn(line, " \t\n");
        if (strncmp(line, ".section", strlen(".section")) == 0)
            return;
        if (strncmp(line, "/*", 2) != 0)
            continue;
        char *end;
        uint64_t offset = strtoull(line + 2, &end, 16);
        if (strncmp(end, "*/", 2) == 0)
            map_put(instructions, offset, end + 2 + strspn(end + 2, " \t"));
    }
}
