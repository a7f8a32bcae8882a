#include "fuzz.h"

#include "base/files.h"
#include "base/hash.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
    dprintf(STDERR_FILENO, "%s:%d: it does not hold that %s\n", file, line, condition);
    __builtin_trap();
}

static int remove_inner(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type;
    return place->level ? remove(path) : 0;
}

void fuzz_run(const uint8_t *bytes, size_t size)
{
    char *folder = text_format("%s/gputape-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    int home = open(".", O_RDONLY | O_CLOEXEC);
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0);
    fuzz_one(bytes, size);
    REQUIRE(fchdir(home) == 0);
    REQUIRE(nftw(folder, remove_inner, 8, FTW_DEPTH | FTW_PHYS) == 0 && rmdir(folder) == 0);
    close(home);
    free(folder);
}

void write_file(const char *path, const void *bytes, size_t size)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && file_write_all(file, bytes, size));
    close(file);
}

void read_file(const char *path, struct buffer *bytes)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    REQUIRE(file >= 0 && fstat(file, &status) == 0);
    bytes->count = (size_t)status.st_size;
    VECTOR_RESERVE(bytes, bytes->count + 1);
    REQUIRE(read(file, bytes->items, bytes->count) == status.st_size);
    close(file);
}

struct open_scopes {
    VECTOR(uint64_t) ids;
};

static void check_operation(const struct operation *operation)
{
    REQUIRE(operation->id && operation->work && operation->queue->device);
    if (operation->flags & OPERATION_INVALID)
        REQUIRE(operation->start_ns == TIME_UNKNOWN && operation->end_ns == TIME_UNKNOWN);
    else
        REQUIRE(operation->start_ns != TIME_UNKNOWN && operation->start_ns <= operation->end_ns);
}

struct reading_check {
    VECTOR(struct open_scopes) threads;
    uint64_t operations;
    int64_t last_ns;
    uint32_t part;
    uint64_t digest; /* of all events, in their order */
};

static void check_event(struct reading_check *check, struct event event)
{
    REQUIRE(event.time_ns >= check->last_ns);
    check->last_ns = event.time_ns;
    uint64_t facts[] = {event.kind,
                        (uint64_t)event.time_ns,
                        event.thread ? event.thread->index : 0,
                        event.scope ? event.scope->name->index : 0,
                        event.call ? event.call->launch_id : 0,
                        event.operation ? event.operation->id : 0,
                        event.operation ? (uint64_t)event.operation->end_ns : 0};
    check->digest = hash_bytes(check->digest, facts, sizeof facts);
    if (event.kind == EVENT_OPERATION) {
        check_operation(event.operation);
        check->operations++;
    } else if (event.kind == EVENT_SCOPE_BEGIN) {
        struct open_scopes *open = VECTOR_AT(&check->threads, event.thread->index);
        VECTOR_PUSH(&open->ids, event.scope->id);
    } else if (event.kind == EVENT_SCOPE_END) {
        struct open_scopes *open = VECTOR_AT(&check->threads, event.thread->index);
        REQUIRE(open->ids.count && open->ids.items[open->ids.count - 1] == event.scope->id);
        open->ids.count--;
        REQUIRE(event.scope->begin_ns <= event.scope->end_ns);
    }
}

/* Its three lists tell of the same events. */
static void check_batch(struct reading_check *check, const struct batch *batch)
{
    size_t operations = 0, asides = 0;
    if (batch->part != check->part)
        check->last_ns = INT64_MIN;
    check->part = batch->part;
    for (size_t i = 0; i < batch->event_count; i++) {
        const struct batch_event *event = &batch->events[i];
        REQUIRE(event->operations_before == operations);
        if (event->kind == EVENT_OPERATION)
            REQUIRE(batch->operations[operations++] == event->operation);
        else if (asides < batch->aside_count && batch->asides[asides].subject == event->subject &&
                 batch->asides[asides].kind == event->kind)
            asides++;
        else
            REQUIRE(event->kind == EVENT_CALL && event->call->kind == CALL_LAUNCH);
        check_event(check, event_of(event));
    }
    REQUIRE(operations == batch->operation_count && asides == batch->aside_count);
}

/* Returns the events' digest, or 0 if the inputs are refused. */
static uint64_t read_and_check(const char *const *paths, size_t count,
                               struct timeline_options options, bool apart, struct health *health)
{
    struct error error = {""};
    struct timeline *timeline = timeline_open(paths, count, &options, &error);
    if (!timeline) {
        REQUIRE(*error.text);
        return 0;
    }
    if (apart)
        timeline_read_apart(timeline);
    struct reading_check check = {.last_ns = INT64_MIN};
    for (const struct batch *batch; timeline_read(timeline, &batch) == TIMELINE_BATCH;)
        check_batch(&check, batch);
    VECTOR_EACH (open, &check.threads) {
        REQUIRE(!open->ids.count);
        VECTOR_FREE(&open->ids);
    }
    VECTOR_FREE(&check.threads);
    *health = *timeline_health(timeline);
    health->notes = NULL;
    health->tallies = NULL;
    REQUIRE(health->operations == check.operations);
    timeline_close(timeline);
    return check.digest | 1;
}

bool check_timeline(const char *const *paths, size_t count, const struct timeline_options *options,
                    struct health *health)
{
    struct timeline_options alone = options ? *options : (struct timeline_options){0};
    alone.jobs = 1;
    return read_and_check(paths, count, alone, false, health);
}

void check_any_jobs(const char *const *paths, size_t count, bool apart)
{
    struct health alone = {0}, shared = {0};
    REQUIRE(read_and_check(paths, count, (struct timeline_options){.jobs = 1}, apart, &alone) ==
            read_and_check(paths, count, (struct timeline_options){.jobs = 3}, apart, &shared));
    REQUIRE(alone.damaged_bytes == shared.damaged_bytes && alone.dropped == shared.dropped);
}
