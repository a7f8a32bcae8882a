/* Reads the memory of a process that runs on. The kernel copies, so a bad address is only an error,
 * but what was read may be torn or stale, and is never trusted. */
#ifndef GPUTAPE_COLLECT_SAMPLING_REMOTE_MEMORY_H
#define GPUTAPE_COLLECT_SAMPLING_REMOTE_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* Whether the system forbids us to read it. */
bool remote_is_closed(pid_t pid);

bool remote_read(pid_t pid, uint64_t address, void *copy, size_t size);

/* 0 if it cannot be read. */
uint64_t remote_word(pid_t pid, uint64_t address);

/* Copies the places one after another, with one call. Returns the bytes before the first that
 * failed. */
size_t remote_gather(pid_t pid, const struct iovec *places, size_t count, void *copy);

/* Frames mostly lie side by side, so one read gets many. */
enum { WINDOW_BYTES = 2048, WINDOW_COUNT = 4 };

struct remote_windows {
    pid_t pid;
    unsigned opened;
    uint64_t starts[WINDOW_COUNT];
    char bytes[WINDOW_COUNT][WINDOW_BYTES];
};

/* Forgets all that was read. */
static inline void remote_windows_reset(struct remote_windows *windows, pid_t pid)
{
    windows->pid = pid;
    windows->opened = 0;
}

bool remote_windows_read(struct remote_windows *windows, uint64_t address, void *copy, size_t size);

#endif
