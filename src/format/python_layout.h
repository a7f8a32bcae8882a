/* Where each CPython keeps what a stack needs. A process reads its own frames by this, and the
 * collector those of others. */
#ifndef GPUTAPE_FORMAT_PYTHON_LAYOUT_H
#define GPUTAPE_FORMAT_PYTHON_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { FRAME_HEAD_BYTES = 104 }; /* holds every field that we read of a frame */

/* Offsets in bytes. 0 stands for a field that the version lacks, where that cannot be its place. */
struct python_layout {
    uint16_t first_interpreter, next_interpreter, first_thread;
    uint16_t runtime_gil, interpreter_gil; /* the lock itself, or from 3.12 a pointer to it */
    uint16_t gil_holder;
    uint16_t thread_next, thread_pthread, thread_tid;
    uint16_t thread_cframe; /* 3.11 and 3.12 keep the current frame in a struct of its own */
    uint16_t current_frame;
    uint16_t frame_previous, frame_code, frame_instruction, frame_owner, frame_bytecode_copy;
    uint16_t code_file, code_name, code_lines, code_first_line, code_version;
    uint16_t code_bytecode, code_bytecode_copies;
    uint16_t object_type;
    uint16_t bytes_size, bytes_data;
    uint16_t text_length, text_state, text_kind_shift, text_ascii_data;
};

enum {
    PYTHON_OLDEST_MINOR = 10,
    PYTHON_FIRST_DESCRIBED_MINOR = 13,
    PYTHON_NEWEST_MINOR = 15,
    PYTHON_DESCRIPTION_WORDS = 96, /* holds all that we read of the table */
    PYTHON_FIRST_SHIM_OWNER = 3,   /* frames from this owner up are the interpreter's own */
    PYTHON_CODE_TAG_BITS = 3,
};

#define OLD_OBJECTS                                                                                \
    .thread_next = 8, .object_type = 8, .bytes_size = 16, .bytes_data = 32, .text_length = 16,     \
    .text_state = 32, .text_kind_shift = 2, .gil_holder = 8

/* Interpreters that do not describe themselves. `code_bytecode` is also the size of a code object's
 * fixed part, by which we know a build with another layout. */
/* clang-format off */
static const struct python_layout python_old_layouts[] = {
    {OLD_OBJECTS, .text_ascii_data = 48, .thread_pthread = 176, .current_frame = 24,
     .frame_previous = 24, .frame_code = 32, .frame_instruction = 96,
     .code_file = 104, .code_name = 112, .code_lines = 120, .code_first_line = 40,
     .code_bytecode = 176, .first_interpreter = 32, .first_thread = 8, .runtime_gil = 352},
    {OLD_OBJECTS, .text_ascii_data = 48, .thread_tid = 160, .thread_cframe = 56, .current_frame = 8,
     .frame_previous = 48, .frame_code = 32, .frame_instruction = 56, .frame_owner = 69,
     .code_file = 112, .code_name = 128, .code_lines = 136, .code_first_line = 72,
     .code_bytecode = 184, .first_interpreter = 40, .first_thread = 16, .runtime_gil = 360},
    {OLD_OBJECTS, .text_ascii_data = 40, .thread_tid = 144, .thread_cframe = 56, .current_frame = 0,
     .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_owner = 70,
     .code_file = 112, .code_name = 128, .code_lines = 136, .code_first_line = 68,
     .code_version = 92, .code_bytecode = 192, .first_interpreter = 40, .first_thread = 72,
     .interpreter_gil = 384},
};
/* clang-format on */

/* From 3.13, _PyRuntime begins with a table of offsets in groups, each led by its struct's size.
 * These are the groups' positions in words, and those of fields that move within their group. */
static const struct python_description {
    uint8_t gil, thread, thread_tid, frame, code, object, bytes, text;
} python_descriptions[] = {
    {14, 19, 6, 28, 34, 44, 64, 67},
    {15, 22, 6, 31, 39, 50, 74, 77},
    {15, 22, 9, 39, 47, 58, 86, 89},
};

static inline bool python_read_description(unsigned minor, const uint64_t *table,
                                           struct python_layout *layout)
{
    if (!table || memcmp(table, "xdebugpy", 8) != 0 || table[1] >> 16 != (3u << 8 | minor))
        return false;
    const struct python_description *at =
        &python_descriptions[minor - PYTHON_FIRST_DESCRIBED_MINOR];
    const uint64_t *thread = table + at->thread, *frame = table + at->frame;
    const uint64_t *code = table + at->code, *bytes = table + at->bytes, *text = table + at->text;
    bool copies_bytecode = table[2] && minor >= 14; /* free-threaded, a copy for each thread */
    *layout = (struct python_layout){
        .first_interpreter = table[5],
        .next_interpreter = table[8],
        .first_thread = table[9],
        .interpreter_gil = table[at->gil],
        .gil_holder = table[at->gil + 4] - table[at->gil + 1],
        .thread_next = thread[2],
        .current_frame = thread[4],
        .thread_tid = thread[at->thread_tid],
        .frame_previous = frame[1],
        .frame_code = frame[2],
        .frame_instruction = frame[3],
        .frame_owner = frame[5],
        .frame_bytecode_copy = copies_bytecode ? frame[7] : 0,
        .code_file = code[1],
        .code_name = code[3],
        .code_lines = code[4],
        .code_first_line = code[5],
        .code_version = code[7] - sizeof(uint32_t), /* not listed: it precedes the locals' names */
        .code_bytecode = code[9],
        .code_bytecode_copies = copies_bytecode ? code[10] : 0,
        .object_type = table[at->object + 1],
        .bytes_size = bytes[1],
        .bytes_data = bytes[2],
        .text_state = text[1],
        .text_length = text[2],
        .text_ascii_data = text[3],
        .text_kind_shift = copies_bytecode ? 8 : 2,
    };
    return true;
}

/* `runtime` is _PyRuntime, or a copy of its first words. False for a version that we cannot read.
 */
static inline bool python_layout_of(unsigned minor, const uint64_t *runtime,
                                    struct python_layout *layout)
{
    if (sizeof(void *) != 8 || minor < PYTHON_OLDEST_MINOR || minor > PYTHON_NEWEST_MINOR)
        return false;
    if (minor >= PYTHON_FIRST_DESCRIBED_MINOR)
        return python_read_description(minor, runtime, layout);
    *layout = python_old_layouts[minor - PYTHON_OLDEST_MINOR];
    return true;
}

#endif
