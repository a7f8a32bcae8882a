/* The timeline on a long simulated run, whole and in slices, and on records that make no sense. */
#include "base/macros.h"
#include "base/vector.h"
#include "tapes.h"
#include "timeline/timeline.h"
#include "writing/tape_builder.h"

#include <sys/stat.h>

enum { STEPS = 4000, LAUNCHES_A_STEP = 100, LAG_STEPS = 15, NODE = 77 };

#define STEP_NS (10 * MILLISECOND_NS)
#define LAUNCH_NS (STEP_NS / LAUNCHES_A_STEP)
#define DEVICE_EPOCH UINT64_C(5000000000000)

static struct tape_builder *builder;
static struct memory_file long_run;
static uint32_t host, reporter, device_clock, queue, work, stack;

static uint32_t name(const char *text)
{
    return tape_builder_name(builder, text, strlen(text));
}

static struct memory_file begin_tape(void)
{
    struct memory_file file = memory_file_of("", 0);
    builder = tape_builder_open(file.descriptor, 1);
    uint32_t process = tape_builder_define(builder, RECORD(process, .pid = 9));
    host = tape_builder_define(builder, RECORD(thread, .process = process, .tid = 9));
    reporter = tape_builder_define(builder, RECORD(thread, .process = process, .tid = 10));
    device_clock = tape_builder_define(
        builder, RECORD(clock, .process = process, .valid_bits = 64, .period_ns = 1));
    uint32_t device =
        tape_builder_define(builder, RECORD(device, .process = process, .api = API_CUDA));
    queue = tape_builder_define(builder, RECORD(queue, .device = device, .clock = device_clock));
    work = tape_builder_define(builder, RECORD(work, .name = name("_Z4gemmv")));
    uint32_t frame =
        tape_builder_define(builder, RECORD(frame, .file = name("model.py"), .line = 7));
    stack = tape_builder_define(builder, RECORD(stack, .frame = frame));
    return file;
}

static void end_tape(void)
{
    assert_true(tape_builder_close(builder, &(struct error){0}));
}

#define ON(thread, ...) tape_builder_append(builder, thread, RECORD(__VA_ARGS__))

static int64_t launch_ns(uint64_t launch)
{
    return (int64_t)launch * LAUNCH_NS + (int64_t)(hash_mix(launch, 1) % 30000);
}

static int64_t start_ns(uint64_t launch)
{
    return launch_ns(launch) + 20000 + (int64_t)(hash_mix(launch, 2) % 30000);
}

static void launch_step(uint64_t step)
{
    char text[32];
    snprintf(text, sizeof text, "step %d", (int)step);
    ON(host, scope_begin, .depth = 2, .time = (int64_t)step * STEP_NS, .name = name(text));
    for (uint64_t id = step * LAUNCHES_A_STEP; id < (step + 1) * LAUNCHES_A_STEP; id++) {
        ON(host, call_begin, .time = launch_ns(id), .launch = id, .api = API_CUDA, .depth = 1);
        ON(host, call_end, .depth = 1, .time = launch_ns(id) + 500, .operations = 1);
    }
    ON(host, scope_end, .depth = 2, .time = (int64_t)(step + 1) * STEP_NS);
}

/* Backwards, and long after the launches, as a vendor's buffers might. Odd ones replay a node. */
static void report_step(uint64_t step)
{
    for (uint64_t id = (step + 1) * LAUNCHES_A_STEP; id-- > step * LAUNCHES_A_STEP;) {
        uint64_t start = DEVICE_EPOCH + (uint64_t)start_ns(id);
        ON(reporter, operation, .work = work, .launch = id, .start = start,
           .end = start + hash_mix(id, 3) % 9000, .bytes = id, .node = id % 2 ? NODE : 0,
           .queue = queue);
    }
}

static int write_long_run(void **state)
{
    (void)state;
    long_run = begin_tape();
    ON(reporter, clock_pair, .clock = device_clock, .ticks = DEVICE_EPOCH);
    ON(host, property, .subject = host, .key = name("name"), .value = name("trainer"));
    ON(host, scope_begin, .depth = 1, .name = name("main"));
    ON(host, scope_begin, .depth = 2, .name = name("layer0"));
    ON(host, graph_node, .stack = stack, .graph = 1, .node = 1);
    ON(host, graph_link, .graph = 2, .node = NODE, .source = 1);
    ON(host, graph_end, .graph = 1);
    for (uint64_t step = 1; step <= STEPS + LAG_STEPS; step++) {
        if (step <= STEPS)
            launch_step(step);
        if (step > LAG_STEPS)
            report_step(step - LAG_STEPS);
        ON(0, drained, .time = (int64_t)(step + 1) * STEP_NS);
    }
    end_tape();
    return 0;
}

static void check_operation(const struct operation *operation)
{
    uint64_t id = operation->bytes;
    char step[32];
    snprintf(step, sizeof step, "step %d", (int)(id / LAUNCHES_A_STEP));
    const struct scope *scope = operation->scope;
    assert_int_equal(operation->flags, 0);
    assert_int_equal(operation->start_ns, start_ns(id));
    assert_int_equal(operation->launch->start_ns, launch_ns(id));
    assert_string_equal(operation->work->name->text, "gemm()");
    assert_string_equal(property_find(operation->launch->thread->properties, "name")->text,
                        "trainer");
    if (id % 2) {
        assert_string_equal(scope->name->text, "layer0");
        assert_int_equal(operation->stack->frame->line, 7);
        scope = scope->parent;
    }
    assert_string_equal(scope->name->text, step);
    assert_string_equal(scope->parent->name->text, "main");
    assert_null(scope->parent->parent);
}

/* Reads to the end, and checks that time never goes back and that each thread's scopes nest. */
static struct health read_all(const char *path, const struct timeline_options *options,
                              void (*check)(const struct operation *))
{
    struct timeline *timeline = timeline_open(&path, 1, options, &(struct error){0});
    assert_non_null(timeline);
    VECTOR(const struct scope *) open[8] = {0};
    int64_t last_ns = INT64_MIN;
    for (const struct batch *batch; timeline_read(timeline, &batch) == TIMELINE_BATCH;) {
        for (size_t i = 0; i < batch->event_count; i++) {
            struct event event = event_of(&batch->events[i]);
            assert_true(event.time_ns >= last_ns);
            last_ns = event.time_ns;
            __typeof__(&open[0]) scopes = &open[event.thread ? event.thread->index : 0];
            if (event.kind == EVENT_SCOPE_BEGIN) {
                VECTOR_PUSH(scopes, event.scope);
            } else if (event.kind == EVENT_SCOPE_END) {
                assert_true(scopes->count && scopes->items[scopes->count - 1] == event.scope);
                scopes->count--;
                assert_true(event.scope->begin_ns <= event.scope->end_ns);
            } else if (event.kind == EVENT_OPERATION) {
                check(event.operation);
            }
        }
    }
    for (size_t i = 0; i < COUNT_OF(open); i++) {
        assert_int_equal(open[i].count, 0);
        VECTOR_FREE(&open[i]);
    }
    struct health health = *timeline_health(timeline);
    timeline_close(timeline);
    return health;
}

static void late_reports_are_joined_and_put_in_order(void **state)
{
    (void)state;
    struct health health = read_all(long_run.path, NULL, check_operation);
    assert_int_equal(health.operations, STEPS * LAUNCHES_A_STEP);
    assert_int_equal(health.launches, STEPS * LAUNCHES_A_STEP);
    assert_true(health.clean && !health.unfinished && !health.late);
}

static void any_slice_has_all_that_its_operations_need(void **state)
{
    (void)state;
    for (int64_t step = 1; step + 400 <= STEPS; step += 397) {
        struct timeline_options options = {step * STEP_NS, (step + 400) * STEP_NS};
        struct health health = read_all(long_run.path, &options, check_operation);
        assert_int_equal(health.operations, 400 * LAUNCHES_A_STEP);
        assert_true(health.clean && !health.unfinished);
    }
}

static void the_later_segments_are_readable_alone(void **state)
{
    (void)state;
    struct stat status;
    fstat(long_run.descriptor, &status);
    size_t size = (size_t)status.st_size;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, long_run.descriptor, 0);
    /* The magic, version 1 and the type of a segment's first block. */
    const char *second = memmem(bytes + 1, size - 1, "\x89GTAPE\r\n\1\0\1\0", 12);
    assert_non_null(second);
    struct memory_file rest = memory_file_of(second, size - (size_t)(second - bytes));
    struct health health = read_all(rest.path, NULL, check_operation);
    assert_in_range(health.operations, 1, STEPS * LAUNCHES_A_STEP - 1);
    assert_int_equal(health.operations, health.launches + LAG_STEPS * LAUNCHES_A_STEP);
    assert_true(health.clean && !health.unfinished);
    munmap(bytes, size);
}

static void check_is_sane(const struct operation *operation)
{
    assert_true(operation_duration_ns(operation) >= 0);
    assert_non_null(operation->queue->device);
}

static void append_nonsense(uint64_t *seed, int64_t now_ns)
{
    uint64_t storage[32] = {0};
    struct record *record = (void *)storage;
    unsigned kind = RECORD_property + next_random(seed) % (RECORD_total + 1 - RECORD_property);
    const struct record_layout *layout = record_layout(kind);
    if (!layout || (kind == RECORD_process_end && next_random(seed) % 20))
        return;
    *record = (struct record){kind, layout->size / RECORD_ALIGNMENT};
    for (const struct field_layout *field = layout->fields;
         field < layout->fields + layout->field_count; field++) {
        uint64_t value = next_random(seed) % 4;
        if (next_random(seed) % 400 == 0)
            value = next_random(seed);
        else if (field->type == FIELD_TIME || field->type == FIELD_TICKS)
            value = (uint64_t)now_ns + next_random(seed) % (50 * MILLISECOND_NS);
        else if (field->type == FIELD_QUEUE || field->type == FIELD_WORK ||
                 field->type == FIELD_CLOCK)
            value = field->type == FIELD_QUEUE  ? queue
                    : field->type == FIELD_WORK ? work
                                                : device_clock;
        else if (field_is_reference(field->type))
            value = next_random(seed) % (stack + 1);
        field_set(record, field, value);
    }
    tape_builder_append(builder, next_random(seed) % 2 ? host : reporter, record);
}

static void nonsense_still_gives_ordered_nested_events(void **state)
{
    (void)state;
    uint64_t operations = 0;
    for (uint64_t round = 0; round < 150; round++) {
        uint64_t seed = round << 32;
        struct memory_file file = begin_tape();
        for (int64_t i = 0; i < 3000; i++)
            append_nonsense(&seed, i * 5 * MILLISECOND_NS);
        end_tape();
        operations += read_all(file.path, NULL, check_is_sane).operations;
        read_all(file.path, &(struct timeline_options){SECOND_NS, 4 * SECOND_NS}, check_is_sane);
        close(file.descriptor);
    }
    assert_true(operations > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_reports_are_joined_and_put_in_order),
        cmocka_unit_test(any_slice_has_all_that_its_operations_need),
        cmocka_unit_test(the_later_segments_are_readable_alone),
        cmocka_unit_test(nonsense_still_gives_ordered_nested_events),
    };
    return cmocka_run_group_tests(tests, write_long_run, NULL);
}
