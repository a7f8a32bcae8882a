/* As a process exits, tells the collector if it has loaded an API that no back end records. The
 * collector looks for those too, but can miss a short program. */
#include "backends/children/additions.h"
#include "format/gpu_libraries.h"
#include "format/notices.h"

#include <errno.h>
#include <link.h>

static pid_t loaded_in;

static int add_library(struct dl_phdr_info *library, size_t size, void *set)
{
    (void)size;
    *(uint32_t *)set |= library->dlpi_name ? foreign_apis_of(library->dlpi_name) : 0;
    return 0;
}

__attribute__((constructor)) static void note_process(void)
{
    loaded_in = getpid();
}

__attribute__((destructor)) static void tell_foreign_apis(void)
{
    /* In a fork, a thread that is gone may hold the lock of the list of libraries. */
    if (!additions_collector() || getpid() != loaded_in)
        return;
    int saved_errno = errno;
    uint32_t set = 0;
    dl_iterate_phdr(add_library, &set);
    if (set)
        notice_send(additions_collector(), NOTICE_FOREIGN_APIS, set);
    errno = saved_errno;
}
