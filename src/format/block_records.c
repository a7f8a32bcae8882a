#include "format/block_records.h"

#include "base/macros.h"

/* A block that is larger than any of ours is finished by its reader. */
enum { MOST_BYTES_AHEAD = 8 << 20 };

void block_records_open(struct block_records *block)
{
    const struct block_header *header = &block->header;
    struct cursor payload;
    block->records.count = block->run_ends.count = block->runs_given = 0;
    block->decoder.order = (struct cursor){0};
    block->decoder.malformed = false;
    block->is_sound = block_file_owns(&block->file, header) &&
                      block_file_unpack(&block->file, block->offset, header, &payload);
    if (!block->is_sound || (header->type != BLOCK_RECORDS && header->type != BLOCK_RESTATEMENT))
        return;
    block->is_sound = column_decoder_begin(&block->decoder, block->schema, payload);
    buffer_append(&block->records, RECORD(on_thread, .thread = 0), sizeof(struct on_thread_record));
    VECTOR_PUSH(&block->run_ends, block->records.count);
}

static void decode_in_advance(struct task *task)
{
    struct block_records *block = CONTAINER_OF(task, struct block_records, task);
    block_records_open(block);
    while (block->decodes_ahead && block->records.count < MOST_BYTES_AHEAD &&
           column_decoder_next_run(&block->decoder, &block->records))
        VECTOR_PUSH(&block->run_ends, block->records.count);
}

struct block_records *block_records_new(const struct schema *schema)
{
    struct block_records *block = NEW(struct block_records);
    block->task.run = decode_in_advance;
    block->schema = schema;
    return block;
}

void block_records_free(struct block_records *block)
{
    if (!block)
        return;
    block_file_free(&block->file);
    column_decoder_free(&block->decoder);
    VECTOR_FREE(&block->records);
    VECTOR_FREE(&block->run_ends);
    free(block);
}

bool block_records_next(struct block_records *block, struct record_run *run)
{
    if (block->runs_given == block->run_ends.count) {
        block->records.count = block->run_ends.count = block->runs_given = 0;
        if (!column_decoder_next_run(&block->decoder, &block->records)) {
            block->is_sound &= !block->decoder.malformed;
            return false;
        }
        VECTOR_PUSH(&block->run_ends, block->records.count);
    }
    const size_t *end = &block->run_ends.items[block->runs_given];
    run->at = block->records.items + (block->runs_given++ ? end[-1] : 0);
    run->end = block->records.items + *end;
    return true;
}
