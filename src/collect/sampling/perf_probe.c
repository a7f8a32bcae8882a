#include "collect/sampling/perf_probe.h"

#include "base/memory.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RING_BYTES = 64 << 10 };

struct perf_probe {
    struct perf_event_mmap_page *page;
    const char *ring;
};

static atomic_bool is_asked, is_ready;

/* The kernel takes tens of milliseconds over the first event that it has, so this one stays open.
 */
static void *open_first_event(void *unused)
{
    struct perf_event_attr idle = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof idle,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = 1,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    is_ready = syscall(SYS_perf_event_open, &idle, 0, -1, -1, PERF_FLAG_FD_CLOEXEC) >= 0;
    return unused;
}

struct perf_probe *perf_probe_open(pid_t tid)
{
    pthread_t opener;
    if (!atomic_exchange(&is_asked, true) &&
        pthread_create(&opener, NULL, open_first_event, NULL) == 0)
        pthread_detach(opener);
    if (!is_ready)
        return NULL;
    struct perf_event_attr wanted = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof wanted,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERF_PROBE_PERIOD_NS,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = PERF_REGISTER_MASK,
        .sample_stack_user = sizeof(((struct stack_copy *)NULL)->bytes),
    };
    long event = syscall(SYS_perf_event_open, &wanted, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    /* Most users may not sample a thread while it is in a system call. */
    wanted.exclude_kernel = wanted.exclude_hv = 1;
    if (event < 0)
        event = syscall(SYS_perf_event_open, &wanted, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return NULL;
    size_t head = (size_t)getpagesize();
    char *memory = mmap(NULL, head + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, (int)event, 0);
    close((int)event);
    if (memory == MAP_FAILED)
        return NULL;
    struct perf_probe *probe = NEW(struct perf_probe);
    *probe = (struct perf_probe){(void *)memory, memory + head};
    return probe;
}

void perf_probe_close(struct perf_probe *probe)
{
    munmap(probe->page, (size_t)getpagesize() + RING_BYTES);
    free(probe);
}

static uint64_t next_word(const struct perf_probe *probe, uint64_t *at)
{
    uint64_t word;
    memcpy(&word, probe->ring + *at % RING_BYTES, sizeof word);
    *at += sizeof word;
    return word;
}

static bool copy_sample(const struct perf_probe *probe, uint64_t at, struct stack_copy *copy)
{
    if (next_word(probe, &at) != PERF_SAMPLE_REGS_ABI_64)
        return false;
    copy->registers.frame_pointer = next_word(probe, &at);
    copy->registers.link = HAS_LINK_REGISTER ? next_word(probe, &at) : 0;
    copy->registers.stack_pointer = next_word(probe, &at);
    copy->registers.instruction = next_word(probe, &at);
    uint64_t room = next_word(probe, &at), end = at + room;
    uint64_t filled = room ? next_word(probe, &end) : 0;
    copy->size = LESSER(filled, sizeof copy->bytes);
    size_t first = LESSER(copy->size, RING_BYTES - at % RING_BYTES);
    memcpy(copy->bytes, probe->ring + at % RING_BYTES, first);
    memcpy(copy->bytes + first, probe->ring, copy->size - first);
    return true;
}

bool perf_probe_take(struct perf_probe *probe, struct stack_copy *copy)
{
    uint64_t head = __atomic_load_n(&probe->page->data_head, __ATOMIC_ACQUIRE), latest = 0;
    struct perf_event_header header = {.size = 1};
    for (uint64_t at = probe->page->data_tail; at < head && header.size; at += header.size) {
        memcpy(&header, probe->ring + at % RING_BYTES, sizeof header);
        if (header.type == PERF_RECORD_SAMPLE)
            latest = at + sizeof header;
    }
    bool taken = latest && copy && copy_sample(probe, latest, copy);
    __atomic_store_n(&probe->page->data_tail, head, __ATOMIC_RELEASE);
    return taken;
}
