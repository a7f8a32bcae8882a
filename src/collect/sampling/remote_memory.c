#include "collect/sampling/remote_memory.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Slower, for a sandbox that refuses the system call. */
static size_t gather_from_file(pid_t pid, const struct iovec *places, size_t count, char *copy)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", (int)pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    size_t size = 0;
    for (const struct iovec *place = places;
         place < places + count &&
         pread(file, copy + size, place->iov_len, (off_t)(uintptr_t)place->iov_base) ==
             (ssize_t)place->iov_len;
         place++)
        size += place->iov_len;
    close(file);
    return size;
}

bool remote_is_closed(pid_t pid)
{
    errno = 0;
    return !remote_read(pid, 0, &(char){0}, 1) && (errno == EPERM || errno == EACCES);
}

size_t remote_gather(pid_t pid, const struct iovec *places, size_t count, void *copy)
{
    struct iovec whole = {copy, 0};
    for (size_t i = 0; i < count; i++)
        whole.iov_len += places[i].iov_len;
    ssize_t size = count ? process_vm_readv(pid, &whole, 1, places, count, 0) : 0;
    if (size < 0 && (errno == EPERM || errno == ENOSYS))
        return gather_from_file(pid, places, count, copy);
    return size < 0 ? 0 : (size_t)size;
}

bool remote_read(pid_t pid, uint64_t address, void *copy, size_t size)
{
    return remote_gather(pid, &(struct iovec){(void *)(uintptr_t)address, size}, 1, copy) == size;
}

uint64_t remote_word(pid_t pid, uint64_t address)
{
    uint64_t word;
    return remote_read(pid, address, &word, sizeof word) ? word : 0;
}

static const char *window_at(struct remote_windows *windows, uint64_t start)
{
    for (unsigned i = 0; i < LESSER(windows->opened, WINDOW_COUNT); i++)
        if (windows->starts[i] == start)
            return windows->bytes[i];
    unsigned next = windows->opened % WINDOW_COUNT;
    if (!remote_read(windows->pid, start, windows->bytes[next], WINDOW_BYTES))
        return NULL;
    windows->opened++;
    windows->starts[next] = start;
    return windows->bytes[next];
}

bool remote_windows_read(struct remote_windows *windows, uint64_t address, void *copy, size_t size)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        size_t offset = (address + done) % WINDOW_BYTES;
        const char *window = window_at(windows, address + done - offset);
        if (!window)
            return false;
        piece = LESSER(size - done, WINDOW_BYTES - offset);
        memcpy((char *)copy + done, window + offset, piece);
    }
    return true;
}
