#include "collect/sampling/sample_writer.h"

#include "base/macros.h"
#include "collect/sampling/binaries.h"

struct written_thread {
    uint32_t id;
    int64_t seen_until_ns, written_until_ns; /* by the sampler's clock, and by the tape's */
};

void sample_writer_begin(struct sample_writer *writer, pid_t pid, uint32_t process,
                         uint32_t default_thread, struct thread_ids *thread_ids,
                         const struct frame_resolver *known)
{
    writer->process = process;
    writer->default_thread = default_thread;
    writer->thread_ids = thread_ids;
    if (!writer->resolver)
        writer->resolver = frame_resolver_open(splitter_definitions(writer->splitter), pid);
    writer->known = known;
}

static void add_place(struct sample_writer *writer, const struct named_code *code)
{
    uint32_t frame = frame_resolver_name(writer->resolver, (uint32_t)writer->codes.count, code);
    if (frame)
        VECTOR_PUSH(&writer->native_frames, frame);
}

static void add_code(struct sample_writer *writer, const struct news *news)
{
    const char *function = news_bytes(news), *file = function + strlen(function) + 1;
    const char *table = file + strlen(file) + 1;
    struct named_code code = {function,        file,
                              news->code.line, news->code.python_minor,
                              table,           news->length - (size_t)(table - function)};
    VECTOR_PUSH(&writer->codes, (uint32_t)writer->native_frames.count);
    const struct native_place *place =
        news->code.instruction ? news->code.instruction->lines : NULL;
    if (!place)
        add_place(writer, &code);
    for (; place && place->function; place++)
        add_place(writer, &(struct named_code){place->function, place->file, place->line});
    VECTOR_PUSH(&writer->native_frames, 0);
}

static uint32_t stack_of(const struct sample_writer *writer, uint32_t node)
{
    return node && node <= writer->stacks.count ? writer->stacks.items[node - 1] : 0;
}

/* Stacks are loose, since a long run is sampled at ever new ones. */
static void add_node(struct sample_writer *writer, const struct news *news)
{
    uint32_t stack = stack_of(writer, news->node.parent);
    const uint32_t *native = &writer->native_frames.items[writer->codes.items[news->node.code - 1]];
    const uint32_t *frames = *native ? native
                                     : frame_resolver_frames(writer->resolver, writer->known,
                                                             news->node.code, news->node.offset);
    size_t count = 0;
    while (frames[count])
        count++;
    while (count--)
        stack = definitions_add_loose(splitter_definitions(writer->splitter),
                                      RECORD(stack, .parent = stack, .frame = frames[count]));
    VECTOR_PUSH(&writer->stacks, stack);
}

static struct written_thread *thread_of(struct sample_writer *writer, uint32_t tid)
{
    struct written_thread *thread = map_get(&writer->threads, tid);
    if (!thread) {
        map_put(&writer->threads, tid, thread = NEW(struct written_thread));
        thread->seen_until_ns = INT64_MIN;
    }
    /* The process lets go of a thread a moment before it ends. */
    if (!thread->id || map_get(&writer->thread_ids->own, tid))
        thread->id = thread_ids_find(writer->thread_ids, writer->splitter, writer->process, tid);
    return thread;
}

static void add_span(struct sample_writer *writer, uint32_t tid, const struct seen_span *span)
{
    struct written_thread *thread = thread_of(writer, tid);
    int64_t offset_ns = writer->clock->offset_ns, end_ns = span->end_ns + offset_ns;
    int64_t start_ns = span->start_ns == thread->seen_until_ns ? thread->written_until_ns
                                                               : span->start_ns + offset_ns;
    int64_t period_ns = LESSER(end_ns - start_ns, UINT32_MAX);
    if (period_ns <= 0 || !thread->id)
        return;
    thread->seen_until_ns = span->end_ns;
    thread->written_until_ns = end_ns;
    int64_t time_ns = GREATER(end_ns, writer->clock->floor_ns);
    int64_t queued_ns = LESSER(span->queued_ns, period_ns);
    uint32_t stack = stack_of(writer, span->node), native = stack_of(writer, span->native);
    uint32_t holder = span->holder_tid ? thread_of(writer, span->holder_tid)->id : 0;
    splitter_append(
        writer->splitter, writer->default_thread,
        RECORD(host_sample, .thread = thread->id, .time = time_ns, .late_ns = time_ns - end_ns,
               .period_ns = period_ns, .cpu_ns = span->cpu_ns ? period_ns - queued_ns : 0,
               .queued_ns = queued_ns, .gil_ns = span->gil_ns ? period_ns : 0,
               .stack = stack ? stack : native, .native = native, .holder = holder,
               .holder_stack = stack_of(writer, span->holder_node), .flags = span->flags));
}

/* A name that the program gave through us is better than the system's. */
static void name_thread(struct sample_writer *writer, const struct news *news)
{
    struct definitions *definitions = splitter_definitions(writer->splitter);
    uint32_t thread = thread_of(writer, news->tid)->id;
    if (!thread_ids_is_only_sampled(writer->thread_ids, news->tid))
        return;
    struct {
        struct name_record record;
        char text[32];
    } name = {
        {RECORD_HEADER(name), .length = (uint32_t)strnlen(news_bytes(news), sizeof name.text)}};
    memcpy(name.text, news_bytes(news), name.record.length);
    uint32_t key = definitions_text(definitions, "name");
    splitter_append(writer->splitter, writer->default_thread,
                    RECORD(property, .subject = thread, .key = key,
                           .value = definitions_add_loose(definitions, &name.record.header)));
}

void sample_writer_take(struct sample_writer *writer, const struct news *news)
{
    switch (news->kind) {
    case NEWS_CODE:
        add_code(writer, news);
        break;
    case NEWS_NODE:
        add_node(writer, news);
        break;
    case NEWS_FORGET:
        writer->stacks.count = 0;
        if (news->codes_too)
            writer->codes.count = writer->native_frames.count = 0;
        break;
    case NEWS_SPAN:
        add_span(writer, news->tid, &news->span);
        break;
    case NEWS_THREAD_NAME:
        name_thread(writer, news);
        break;
    case NEWS_THREAD_END:
        free(map_remove(&writer->threads, news->tid));
        thread_ids_end_sampled(writer->thread_ids, writer->splitter, news->tid,
                               writer->clock->floor_ns);
        break;
    default:
        break;
    }
}

void sample_writer_end(struct sample_writer *writer)
{
    MAP_EACH (slot, &writer->threads) {
        if (thread_ids_is_only_sampled(writer->thread_ids, (uint32_t)slot->key))
            splitter_forget_thread_name(writer->splitter,
                                        ((struct written_thread *)slot->value)->id);
        free(slot->value);
    }
    map_free(&writer->threads);
    writer->known = NULL;
    writer->process = writer->default_thread = 0;
}

void sample_writer_mark(struct sample_writer *writer)
{
    struct definitions *definitions = splitter_definitions(writer->splitter);
    definitions_mark(definitions, writer->default_thread);
    VECTOR_EACH (stack, &writer->stacks)
        definitions_mark(definitions, *stack);
    MAP_EACH (slot, &writer->threads)
        definitions_mark(definitions, ((struct written_thread *)slot->value)->id);
}

void sample_writer_free(struct sample_writer *writer)
{
    frame_resolver_close(writer->resolver);
    VECTOR_FREE(&writer->codes);
    VECTOR_FREE(&writer->native_frames);
    VECTOR_FREE(&writer->stacks);
}
