#include "writing/tape_builder.h"

#include "base/files.h"
#include "base/macros.h"
#include "writing/splitter.h"

#include <errno.h>
#include <string.h>

struct tape_builder {
    struct tape_sink sink;
    int descriptor;
    int failure; /* the first errno */
    struct splitter *splitter;
    struct split_tape *tape;
};

static bool write_block(struct tape_sink *sink, const void *block, size_t size)
{
    struct tape_builder *builder = CONTAINER_OF(sink, struct tape_builder, sink);
    if (!builder->failure && !file_write_all(builder->descriptor, block, size))
        builder->failure = errno;
    return true;
}

struct tape_builder *tape_builder_open(int descriptor, int64_t origin_unix_ns)
{
    return tape_builder_open_cut(descriptor, origin_unix_ns, 0);
}

struct tape_builder *tape_builder_open_cut(int descriptor, int64_t origin_unix_ns,
                                           int64_t segment_ns)
{
    struct tape_builder *builder = NEW(struct tape_builder);
    builder->sink.write = write_block;
    builder->descriptor = descriptor;
    builder->splitter = splitter_open(origin_unix_ns);
    builder->tape = splitter_add_tape(builder->splitter, &builder->sink,
                                      &(struct split_tape_options){.segment_ns = segment_ns});
    return builder;
}

uint32_t tape_builder_define(struct tape_builder *builder, const struct record *definition)
{
    return splitter_define(builder->splitter, definition);
}

uint32_t tape_builder_name(struct tape_builder *builder, const char *text, size_t length)
{
    return definitions_name(splitter_definitions(builder->splitter), text, length);
}

void tape_builder_append(struct tape_builder *builder, uint32_t thread, const struct record *record)
{
    splitter_append(builder->splitter, thread, record);
}

bool tape_builder_close(struct tape_builder *builder, struct error *error)
{
    uint64_t refused = splitter_definitions(builder->splitter)->refused;
    split_tape_close(builder->tape);
    splitter_close(builder->splitter);
    int failure = builder->failure;
    free(builder);
    if (refused)
        return error_set(error, "a tape holds at most %d distinct names and %d definitions",
                         LIMIT_NAMES, LIMIT_DEFINITIONS);
    return !failure || error_set(error, "cannot write the tape: %s", strerror(failure));
}
