/* Preloaded, it stands in for a system whose /proc lacks or refuses the files named in BARE_PROC.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int refusing_open(const char *path, int flags,
                                                         ...) __asm__("open");

int refusing_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    va_end(rest);
    const char *refused = getenv("BARE_PROC");
    if (refused && !strncmp(path, "/proc/", 6) && strstr(refused, strrchr(path, '/'))) {
        errno = EACCES;
        return -1;
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
