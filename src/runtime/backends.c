/* Calls the back ends' hooks: on a timer from the runtime's one thread, on request, and at exit. */
#include "gputape/tool.h"
#include "runtime/in_flight.h"
#include "runtime/state.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROUNDS_A_CENSUS = 8 };

#define POLL_EVERY_NS (90 * MILLISECOND_NS)
/* A pause or resumption brings a poll on, but quick switching must not: polls take buffers. */
#define POLL_AT_MOST_EVERY_NS (20 * MILLISECOND_NS)
#define POLL_SOON_NS (5 * MILLISECOND_NS)
#define HOOKS_LIMIT_NS (2 * SECOND_NS)
/* A vendor's library can take seconds to switch on, where many processes share a GPU. */
#define RESUME_LIMIT_NS (10 * SECOND_NS)
#define EXIT_FLUSH_NS (2 * SECOND_NS)

/* A hook may well come back here, such as when the vendor's library calls exit. */
static __thread bool runs_hooks;

static bool begin_hooks(int64_t limit_ns)
{
    if (runs_hooks || !lock_within(&this_process.hooks_lock, limit_ns))
        return false;
    return runs_hooks = true;
}

static void end_hooks(void)
{
    runs_hooks = false;
    pthread_mutex_unlock(&this_process.hooks_lock);
}

/* With the hooks' lock held. */
static const struct gtrt_backend *next_backend(uint32_t *position)
{
    while (*position < LESSER(atomic_load(&this_process.backend_count), MAX_BACKENDS)) {
        const struct gtrt_backend *backend = atomic_load(&this_process.backends[(*position)++]);
        if (backend && !(this_process.backends_finished >> (*position - 1) & 1))
            return backend;
    }
    return NULL;
}

static void tell_recording(void)
{
    bool recording = atomic_load(&this_process.recording);
    if (!recording)
        atomic_store(&this_process.backends_recording, false);
    const struct gtrt_backend *backend;
    for (uint32_t position = 0; (backend = next_backend(&position));)
        if (atomic_exchange(&this_process.backend_told[position - 1], recording) != recording &&
            backend->set_recording)
            backend->set_recording(recording);
    atomic_store(&this_process.backends_recording, recording);
    bool rests = !recording && this_process.own_collector[0] &&
                 atomic_load(&this_process.state) >= CHANNEL_IDLE;
    for (uint32_t position = 0; rests && (backend = next_backend(&position));)
        if (backend->rest)
            backend->rest();
}

/* A recording's settings arrive after it has begun, and must hold for the program's next launch. */
static void tell_settings(void)
{
    static uint32_t told_changes;
    if (told_changes == gtrt_setting_changes())
        return;
    told_changes = gtrt_setting_changes();
    const struct gtrt_backend *backend;
    for (uint32_t position = 0; (backend = next_backend(&position));)
        if (backend->poll)
            backend->poll();
}

static bool is_resuming(void)
{
    return atomic_load(&this_process.recording) && !atomic_load(&this_process.backends_recording);
}

void backends_update(void)
{
    connection_refresh(false);
    if (begin_hooks(is_resuming() ? RESUME_LIMIT_NS : HOOKS_LIMIT_NS)) {
        tell_recording();
        tell_settings();
        end_hooks();
    } else if (is_resuming() && !runs_hooks) {
        gtrt_note(NOTE_WARNING, "A GPU library was still busy 10 s after recording had resumed, so "
                                "the work launched just then may be missing.");
    }
}

static bool flush_backend(const struct gtrt_backend *backend, int64_t deadline_ns)
{
    if (backend->flush)
        return backend->flush(deadline_ns);
    if (backend->counts_in_flight)
        return gtrt_in_flight_drain(backend->api, deadline_ns, backend->poll);
    if (backend->poll)
        backend->poll();
    return true;
}

bool backends_flush(int64_t deadline_ns)
{
    if (!begin_hooks(GREATER(deadline_ns - clock_monotonic_ns(), POLL_EVERY_NS)))
        return false;
    bool was_patient = gtrt_set_patient(true), complete = true;
    const struct gtrt_backend *backend;
    for (uint32_t position = 0; (backend = next_backend(&position));)
        complete &= flush_backend(backend, deadline_ns);
    gtrt_set_patient(was_patient);
    end_hooks();
    return complete;
}

void gtrt_flush_before_exit(void)
{
    BE_A_GUEST;
    if (gtrt_connected())
        backends_flush(clock_monotonic_ns() + EXIT_FLUSH_NS);
}

static void poll_all(void)
{
    bool stalled = gtrt_connected() && atomic_exchange(&mapped.channel->stalled, 0);
    const struct gtrt_backend *backend;
    for (uint32_t position = 0; (backend = next_backend(&position));) {
        if (backend->poll)
            backend->poll();
        if (backend->counts_in_flight)
            gtrt_in_flight_report(backend->api);
        if (stalled && backend->stalled)
            backend->stalled();
    }
}

static _Atomic bool wants_poll_soon;

void gtrt_poll_soon(void)
{
    wants_poll_soon = true;
}

static void *keep(void *unused)
{
    gtrt_set_patient(true);
    for (int64_t due_ns = 0, round = 1;; round++) {
        if (round % ROUNDS_A_CENSUS == 0)
            exit_if_only_we_remain();
        int64_t wait_ns = due_ns - clock_monotonic_ns();
        struct timespec wait = clock_timespec(wait_ns);
        if (wait_ns > 0 && gtrt_connected())
            syscall(SYS_futex, &mapped.channel->state, FUTEX_WAIT, atomic_load(&this_process.state),
                    &wait);
        else if (wait_ns > 0)
            clock_sleep_ns(wait_ns);
        int64_t now_ns = clock_monotonic_ns();
        bool polls = now_ns >= due_ns - POLL_EVERY_NS + POLL_AT_MOST_EVERY_NS;
        if (polls)
            due_ns = now_ns + POLL_EVERY_NS;
        connection_refresh(gtrt_connected() && !collector_is_alive());
        if (!begin_hooks(HOOKS_LIMIT_NS))
            continue;
        tell_recording();
        if (polls)
            poll_all();
        if (atomic_exchange(&wants_poll_soon, false))
            due_ns = now_ns + POLL_SOON_NS;
        end_hooks();
    }
    return unused;
}

/* Registered once for each back end. Handlers run newest first, so each takes the newest left. */
static void finish_backend(void)
{
    BE_A_GUEST;
    if (!atomic_load(&this_process.backend_count) || !begin_hooks(HOOKS_LIMIT_NS))
        return;
    const struct gtrt_backend *newest = NULL;
    uint32_t newest_position = 0;
    for (uint32_t position = 0; next_backend(&position);)
        newest = atomic_load(&this_process.backends[newest_position = position - 1]);
    if (newest) {
        bool was_patient = gtrt_set_patient(true);
        this_process.backends_finished |= UINT32_C(1) << newest_position;
        if (newest->finish)
            newest->finish();
        else
            flush_backend(newest, clock_monotonic_ns() + EXIT_FLUSH_NS);
        gtrt_set_patient(was_patient);
    }
    end_hooks();
}

void gtrt_backend_register(const struct gtrt_backend *backend)
{
    BE_A_GUEST;
    gtrt_generation();
    uint32_t position = atomic_fetch_add(&this_process.backend_count, 1);
    if (position >= MAX_BACKENDS) {
        gtrt_note(NOTE_WARNING, "More than %d back ends were loaded, so %s is not polled.",
                  MAX_BACKENDS, api_name(backend->api));
        return;
    }
    atomic_store(&this_process.backend_told[position], gtrt_recording());
    atomic_store(&this_process.backends[position], backend);
    atexit(finish_backend);

    pthread_t keeper;
    if (atomic_exchange(&this_process.keeper_started, true))
        return;
    int failure = thread_create(&keeper, GPUTAPE_COMPONENT_RUNTIME, "gputape", keep, NULL);
    if (failure)
        gtrt_note(NOTE_WARNING,
                  "No thread could be started (%s), so GPU work is reported only at exit.",
                  strerror(failure));
    else
        pthread_detach(keeper);
}
