#include "collect/sampling/remote_python.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/utf8_encode.h"

#include <pthread.h>
#include <unistd.h>

enum {
    MOST_THREADS = 4096,
    MOST_STEPS = 2 * LIMIT_STACK_DEPTH + 2, /* each frame may have a shim */
    STATE_HEAD_BYTES = 256,
    CODE_HEAD_BYTES = 160,
    GIL_BYTES = 200, /* from its holder to its end */
    TEXT_CHARACTERS = 1024,
    MOST_LINE_TABLE_BYTES = 256 << 10,
    CODES_AT_ONCE = 32,
};

static uint64_t word_in(const char *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

static uint32_t number_in(const char *bytes, size_t offset)
{
    uint32_t number;
    memcpy(&number, bytes + offset, sizeof number);
    return number;
}

/* ---- The interpreter ---- */

/* The table of offsets is the process's own word. */
static bool layout_fits(const struct python_layout *layout)
{
    const uint16_t in_state[] = {layout->thread_next, layout->thread_pthread, layout->thread_tid,
                                 layout->thread_cframe, layout->current_frame};
    const uint16_t in_frame[] = {layout->frame_previous, layout->frame_code, layout->frame_owner,
                                 layout->frame_instruction, layout->frame_bytecode_copy};
    const uint16_t in_code[] = {layout->code_file,       layout->code_name,    layout->code_lines,
                                layout->code_first_line, layout->code_version, layout->object_type};
    bool fits = true;
    for (size_t i = 0; i < COUNT_OF(in_state); i++)
        fits &= in_state[i] + 8 <= STATE_HEAD_BYTES && in_frame[i] + 8 <= FRAME_HEAD_BYTES;
    for (size_t i = 0; i < COUNT_OF(in_code); i++)
        fits &= in_code[i] + 8 <= CODE_HEAD_BYTES;
    return fits;
}

static bool describe(struct remote_python *python, const struct code_mapping *mapping)
{
    enum { TYPE_WORD_BASIC_SIZE = 3 };
    const struct python_symbols *symbols = binary_python(mapping->binary);
    if (!symbols->runtime || !symbols->code_type || !symbols->is_3_10_or_later)
        return false;
    uint64_t bias = code_mapping_bias(mapping), table[PYTHON_DESCRIPTION_WORDS];
    python->runtime = bias + symbols->runtime;
    python->code_type = bias + symbols->code_type;
    python->minor =
        symbols->version ? remote_word(python->pid, bias + symbols->version) >> 16 & 0xff : 10;
    const struct python_layout *layout = &python->layout;
    return remote_read(python->pid, python->runtime, table, sizeof table) &&
           python_layout_of(python->minor, table, &python->layout) && layout_fits(layout) &&
           remote_word(python->pid, python->code_type + layout->object_type +
                                        TYPE_WORD_BASIC_SIZE * sizeof(uint64_t)) ==
               layout->code_bytecode;
}

bool remote_python_find(struct remote_python *python, pid_t pid,
                        const struct code_mappings *mappings)
{
    *python = (struct remote_python){.pid = pid};
    /* The executable lies lowest. */
    VECTOR_EACH (mapping, mappings)
        if (!python->binary &&
            (mapping == mappings->items || strstr(binary_path(mapping->binary), "/libpython3")) &&
            describe(python, mapping))
            python->binary = mapping->binary;
    return python->binary;
}

/* Python 3.10 knows only a thread's pthread_t. The C library keeps the tid in the struct that it
 * points to, at the same place as in ours. */
static uint32_t tid_of_pthread(pid_t pid, uint64_t pthread)
{
    enum { SEARCHED_BYTES = 1024 };
    static unsigned known_offset;
    for (unsigned offset = 4; !known_offset && offset < SEARCHED_BYTES; offset += 4)
        if ((uint32_t)remote_word(getpid(), pthread_self() + offset) == (uint32_t)gettid())
            known_offset = offset;
    return known_offset ? (uint32_t)remote_word(pid, pthread + known_offset) : 0;
}

static uint32_t tid_in(const struct remote_python *python, const char *state)
{
    const struct python_layout *layout = &python->layout;
    return layout->thread_tid ? number_in(state, layout->thread_tid)
                              : tid_of_pthread(python->pid, word_in(state, layout->thread_pthread));
}

uint32_t remote_python_tid(const struct remote_python *python, uint64_t state)
{
    char head[STATE_HEAD_BYTES];
    return remote_read(python->pid, state, head, sizeof head) ? tid_in(python, head) : 0;
}

void remote_python_visit_threads(struct remote_python *python,
                                 void (*visit)(void *context, uint64_t state, uint32_t tid),
                                 void *context)
{
    const struct python_layout *layout = &python->layout;
    pid_t pid = python->pid;
    uint64_t main = remote_word(pid, python->runtime + layout->first_interpreter), older;
    if (!main)
        return;
    for (int step = 0;
         step < MOST_THREADS && (older = remote_word(pid, main + layout->next_interpreter)); step++)
        main = older;
    python->gil = layout->runtime_gil ? python->runtime + layout->runtime_gil
                                      : remote_word(pid, main + layout->interpreter_gil);
    char head[STATE_HEAD_BYTES];
    uint64_t state = remote_word(pid, main + layout->first_thread);
    for (int step = 0; step < MOST_THREADS && state && remote_read(pid, state, head, sizeof head);
         step++) {
        visit(context, state, tid_in(python, head));
        state = word_in(head, layout->thread_next);
    }
}

struct gil_state remote_python_gil(const struct remote_python *python)
{
    struct {
        uint64_t last_holder;
        int32_t locked;
    } gil;
    if (!python->gil ||
        !remote_read(python->pid, python->gil + python->layout.gil_holder, &gil, sizeof gil))
        return (struct gil_state){0};
    return (struct gil_state){gil.last_holder, gil.locked == 1};
}

bool remote_python_is_gil(const struct remote_python *python, uint64_t futex)
{
    return python->gil && futex - (python->gil + python->layout.gil_holder) < GIL_BYTES;
}

/* ---- Code objects ---- */

struct text {
    char bytes[TEXT_CHARACTERS * 4 + sizeof "..."];
};

static bool read_text(const struct remote_python *python, uint64_t string, struct text *text)
{
    enum { WIDTH = 7, COMPACT = 1 << 3, ASCII = 1 << 4 };
    const struct python_layout *layout = &python->layout;
    pid_t pid = python->pid;
    uint32_t state =
        (uint32_t)remote_word(pid, string + layout->text_state) >> layout->text_kind_shift;
    size_t width = state & WIDTH, count = remote_word(pid, string + layout->text_length);
    if (width != 1 && width != 2 && width != 4)
        return false;
    /* Other strings have a longer head, which before 3.12 also held a wide copy's length. */
    uint64_t data = string + layout->text_ascii_data;
    if (!(state & COMPACT) || !(state & ASCII))
        data += layout->code_version ? 16 : 24;
    char characters[TEXT_CHARACTERS * 4], *end = text->bytes;
    size_t kept = LESSER(count, TEXT_CHARACTERS);
    if (!remote_read(pid, state & COMPACT ? data : remote_word(pid, data), characters,
                     kept * width))
        return false;
    for (size_t i = 0; i < kept; i++) {
        uint32_t point = 0;
        memcpy(&point, characters + i * width, width);
        /* Python holds the undecodable bytes of a path as these surrogates. */
        if (point >= 0xdc80 && point <= 0xdcff)
            *end++ = (char)point;
        else
            end += utf8_encode(point, end);
    }
    memcpy(end, count > kept ? "..." : "\0\0\0", sizeof "...");
    return true;
}

/* Addresses are reused, so a code is known by what it points to as well. */
static uint64_t key_of_code(const struct python_layout *layout, uint64_t address, const char *head)
{
    uint64_t key = hash_mix(address, word_in(head, layout->code_name));
    key = hash_mix(key, word_in(head, layout->code_file));
    key = hash_mix(key, word_in(head, layout->code_lines));
    uint64_t version = layout->code_version ? number_in(head, layout->code_version) : 0;
    return hash_mix(key, version << 32 | number_in(head, layout->code_first_line));
}

/* 0 if it is no living code object. */
static uint32_t code_of(const struct remote_python *python, uint64_t address, const char *head,
                        struct stack_tree *tree, struct buffer *table)
{
    const struct python_layout *layout = &python->layout;
    if (word_in(head, layout->object_type) != python->code_type)
        return 0;
    uint64_t key = key_of_code(layout, address, head), lines = word_in(head, layout->code_lines);
    uint32_t known = stack_tree_code(tree, key);
    if (known)
        return known;
    struct text function, file;
    size_t size = remote_word(python->pid, lines + layout->bytes_size);
    size = LESSER(size, MOST_LINE_TABLE_BYTES);
    VECTOR_RESERVE(table, size + 1);
    char again[CODE_HEAD_BYTES];
    if (!read_text(python, word_in(head, layout->code_name), &function) ||
        !read_text(python, word_in(head, layout->code_file), &file) ||
        !remote_read(python->pid, lines + layout->bytes_data, table->items, size) ||
        !remote_read(python->pid, address, again, sizeof again) ||
        key_of_code(layout, address, again) != key)
        return 0;
    return stack_tree_add_code(tree, key,
                               &(struct code_facts){function.bytes, file.bytes, python->minor,
                                                    number_in(head, layout->code_first_line),
                                                    table->items, size});
}

/* ---- Frames ---- */

/* False if the instruction is not this code's: the frame was being replaced. */
static bool bytecode_offset(const struct remote_python *python, const struct python_frame *frame,
                            const char *code_head, uint32_t *offset)
{
    const struct python_layout *layout = &python->layout;
    if (python->minor == 10) {
        *offset = (int32_t)frame->instruction < 0 ? 0 : (uint32_t)frame->instruction * 2;
        return true;
    }
    uint64_t bytecode = frame->code + layout->code_bytecode;
    if (frame->bytecode_copy)
        bytecode = remote_word(
            python->pid, remote_word(python->pid, frame->code + layout->code_bytecode_copies) +
                             (1 + (uint64_t)frame->bytecode_copy) * sizeof(uint64_t));
    /* A frame that has not begun points just before its first instruction. */
    int64_t distance = (int64_t)(frame->instruction - bytecode);
    *offset = (uint32_t)GREATER(distance, 0);
    return distance >= -2 && distance / 2 <= (int64_t)number_in(code_head, layout->object_type + 8);
}

/* Frames that were freed and used again meanwhile can make a ring. */
static bool is_listed(const struct python_frames *frames, uint64_t address)
{
    VECTOR_EACH (frame, frames)
        if (frame->address == address)
            return true;
    return false;
}

/* Lists them innermost first. `is_cut` is set if the outer ones are left out. */
static bool list_frames(const struct remote_python *python, uint64_t address,
                        struct python_scratch *scratch, bool *is_cut)
{
    const struct python_layout *layout = &python->layout;
    struct python_frames *frames = &scratch->frames;
    size_t size = GREATER(layout->frame_owner + 1u, layout->frame_instruction + 8u);
    char head[FRAME_HEAD_BYTES] = {0};
    bool is_shim = true;
    frames->count = 0;
    remote_windows_reset(&scratch->windows, python->pid);
    for (int step = 0; address; step++) {
        if (step == MOST_STEPS || !remote_windows_read(&scratch->windows, address, head, size))
            return false;
        if (python->minor == 10 && !word_in(head, 0)) /* an object that nothing refers to */
            return false;
        struct python_frame frame = {
            address, word_in(head, layout->frame_code) & ~(uint64_t)PYTHON_CODE_TAG_BITS,
            python->minor == 10 ? number_in(head, layout->frame_instruction)
                                : word_in(head, layout->frame_instruction),
            layout->frame_bytecode_copy ? number_in(head, layout->frame_bytecode_copy) : 0};
        address = word_in(head, layout->frame_previous);
        is_shim =
            layout->frame_owner && (uint8_t)head[layout->frame_owner] >= PYTHON_FIRST_SHIM_OWNER;
        if (is_shim || !frame.code)
            continue;
        if ((*is_cut = frames->count == LIMIT_STACK_DEPTH - 1))
            return !is_listed(frames, frame.address);
        VECTOR_PUSH(frames, frame);
    }
    /* From 3.12 the outermost is always a shim, so this chain was cut by a frame that returned. */
    return is_shim || python->minor < 12;
}

static uint32_t cut_node(struct stack_tree *tree)
{
    uint32_t code = stack_tree_code(tree, 0);
    if (!code)
        code = stack_tree_add_code(tree, 0, &(struct code_facts){"(outer frames cut)", ""});
    return stack_tree_node(tree, 0, &(struct raw_frame){code}, 1);
}

/* Gives a node to each of the first `count` frames, of which the last was called from `base`. */
static bool number_frames(const struct remote_python *python, struct stack_tree *tree,
                          struct python_scratch *scratch, size_t count, uint32_t base)
{
    struct iovec places[CODES_AT_ONCE];
    char heads[CODES_AT_ONCE][CODE_HEAD_BYTES];
    while (count) {
        size_t now = LESSER(count, CODES_AT_ONCE);
        for (size_t i = 0; i < now; i++)
            places[i] = (struct iovec){(void *)(uintptr_t)scratch->frames.items[count - 1 - i].code,
                                       CODE_HEAD_BYTES};
        if (remote_gather(python->pid, places, now, heads) != now * CODE_HEAD_BYTES)
            return false;
        for (size_t i = 0; i < now; i++) {
            struct python_frame *frame = &scratch->frames.items[--count];
            struct raw_frame raw = {code_of(python, frame->code, heads[i], tree, &scratch->bytes)};
            if (!raw.code || !bytecode_offset(python, frame, heads[i], &raw.offset))
                return false;
            frame->node = base = stack_tree_node(tree, base, &raw, 1);
        }
    }
    return true;
}

static bool is_same_frame(const struct python_frame *a, const struct python_frame *b)
{
    return a->address == b->address && a->code == b->code && a->instruction == b->instruction;
}

static enum python_reading list_thread(const struct remote_python *python, uint64_t state,
                                       uint32_t tid, struct python_scratch *scratch, bool *is_cut)
{
    const struct python_layout *layout = &python->layout;
    char head[STATE_HEAD_BYTES];
    if (!remote_read(python->pid, state, head, sizeof head) || tid_in(python, head) != tid)
        return PYTHON_NOT_ITS;
    uint64_t innermost =
        layout->thread_cframe
            ? remote_word(python->pid, word_in(head, layout->thread_cframe) + layout->current_frame)
            : word_in(head, layout->current_frame);
    *is_cut = false;
    return list_frames(python, innermost, scratch, is_cut) ? PYTHON_READ : PYTHON_TORN;
}

static uint64_t outermost_listed(const struct python_scratch *scratch)
{
    return scratch->frames.count ? scratch->frames.items[scratch->frames.count - 1].address : 0;
}

enum python_reading remote_python_read(const struct remote_python *python, uint64_t state,
                                       uint32_t tid, struct stack_tree *tree,
                                       struct python_frames *frames, struct python_scratch *scratch)
{
    bool is_cut;
    enum python_reading reading = list_thread(python, state, tid, scratch, &is_cut);
    if (reading != PYTHON_READ)
        return reading;
    /* Before 3.12 nothing marks the outermost frame, and a generator that yields meanwhile looks
     * like one. So a new one has to be found twice. */
    uint64_t outermost = outermost_listed(scratch);
    if (python->minor < 12 && !is_cut && outermost &&
        !(frames->count && frames->items[0].address == outermost) &&
        (list_thread(python, state, tid, scratch, &is_cut) != PYTHON_READ ||
         outermost_listed(scratch) != outermost))
        return PYTHON_TORN;
    /* The innermost is always read: code that is made and dropped in a loop comes back alike. */
    const struct python_frames *fresh = &scratch->frames;
    size_t kept = 0;
    while (!is_cut && kept < frames->count && kept + 1 < fresh->count &&
           is_same_frame(&frames->items[kept], &fresh->items[fresh->count - 1 - kept]))
        kept++;
    uint32_t base = kept ? frames->items[kept - 1].node : is_cut ? cut_node(tree) : 0;
    if (!number_frames(python, tree, scratch, fresh->count - kept, base))
        return PYTHON_TORN;
    frames->count = kept;
    for (size_t i = fresh->count - kept; i--;)
        VECTOR_PUSH(frames, fresh->items[i]);
    return PYTHON_READ;
}
