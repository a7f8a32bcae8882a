/* The format is DWARF's call frame information (section 6.4), as the Linux Standard Base amends it.
 */
#include "runtime/stacks/unwind_tables.h"

#include "base/macros.h"

#include <stdbool.h>
#include <string.h>

_Static_assert(sizeof(union unwind_rule) == sizeof(uint64_t), "a rule fits a memo's value");

#if defined(__aarch64__)
enum { FRAME_POINTER = 29, STACK_POINTER = 31 };
#else
enum { FRAME_POINTER = 6, STACK_POINTER = 7 };
#endif

enum { WORD_BYTES = 8, MOST_REMEMBERED_ROWS = 8 };

enum encoding {
    ENCODED_WORD = 0x00,
    ENCODED_U32 = 0x03,
    ENCODED_U64 = 0x04,
    ENCODED_S32 = 0x0b,
    ENCODED_S64 = 0x0c,
    ENCODED_SIZE_MASK = 0x0f,
    ENCODED_IN_INDEX = 0x3b, /* 32 bits, from the index's start */
};

enum instruction {
    DO_NOTHING = 0x00,
    DO_ADVANCE_1 = 0x02,
    DO_ADVANCE_2 = 0x03,
    DO_ADVANCE_4 = 0x04,
    DO_SAVE_EXTENDED = 0x05,
    DO_RESTORE_EXTENDED = 0x06,
    DO_UNDEFINED = 0x07,
    DO_SAME_VALUE = 0x08,
    DO_IN_REGISTER = 0x09,
    DO_REMEMBER = 0x0a,
    DO_RECALL = 0x0b,
    DO_TOP = 0x0c,
    DO_TOP_REGISTER = 0x0d,
    DO_TOP_OFFSET = 0x0e,
    DO_TOP_EXPRESSION = 0x0f,
    DO_SAVE_EXPRESSION = 0x10,
    DO_SAVE_SIGNED = 0x11,
    DO_TOP_SIGNED = 0x12,
    DO_TOP_OFFSET_SIGNED = 0x13,
    DO_VALUE = 0x14,
    DO_VALUE_SIGNED = 0x15,
    DO_VALUE_EXPRESSION = 0x16,
    DO_TOGGLE_SIGNING = 0x2d,
    DO_ARGUMENTS_SIZE = 0x2e,
    /* These have an operand in their low bits. */
    DO_ADVANCE = 0x40,
    DO_SAVE = 0x80,
    DO_RESTORE = 0xc0,
    OPERAND_MASK = 0x3f,
};

enum { EXPRESSION_LOAD = 0x06, EXPRESSION_REGISTER_0 = 0x70 };

/* ---- Numbers. Reading past the end gives zeroes. ---- */

struct reader {
    const uint8_t *at, *end;
};

static uint64_t read_fixed(struct reader *reader, size_t size)
{
    uint64_t value = 0;
    size = LESSER(size, (size_t)(reader->end - reader->at));
    memcpy(&value, reader->at, size);
    reader->at += size;
    return value;
}

static uint64_t read_varint(struct reader *reader, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = read_fixed(reader, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 64);
    return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

/* 0 for an encoding that linkers do not use. */
static size_t encoded_size(unsigned encoding)
{
    unsigned form = encoding & ENCODED_SIZE_MASK;
    if (form == ENCODED_U32 || form == ENCODED_S32)
        return 4;
    return form == ENCODED_WORD || form == ENCODED_U64 || form == ENCODED_S64 ? 8 : 0;
}

static struct reader read_block(struct reader *reader)
{
    uint64_t size = read_varint(reader, false);
    struct reader block = {reader->at,
                           reader->at + LESSER(size, (size_t)(reader->end - reader->at))};
    reader->at = block.end;
    return block;
}

/* ---- Finding a function's entry ---- */

struct function {
    uintptr_t begin;
    uint64_t code_unit, data_unit, return_register;
    size_t address_size;
    bool has_extras, is_signal;
    struct reader shared_instructions, instructions;
};

static struct reader open_entry(const uint8_t *entry)
{
    uint32_t size;
    memcpy(&size, entry, sizeof size);
    entry += sizeof size;
    return (struct reader){entry, entry + (size == UINT32_MAX ? 0 : size)};
}

/* The entry of the last function that begins at or before an address, or NULL. */
static const uint8_t *search_index(const uint8_t *index, uintptr_t address, uintptr_t *begin)
{
    const struct {
        uint8_t version, start_encoding, count_encoding, table_encoding;
        uint32_t start, count;
        struct {
            int32_t begin, entry;
        } table[];
    } *head = (const void *)index;
    if (!head || head->version != 1 || encoded_size(head->start_encoding) != sizeof head->start ||
        head->count_encoding != ENCODED_U32 || head->table_encoding != ENCODED_IN_INDEX)
        return NULL;
    size_t low = 0, high = head->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)index + head->table[middle].begin <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    *begin = (uintptr_t)index + head->table[low - 1].begin;
    return index + head->table[low - 1].entry;
}

/* What many functions have in common. */
static bool read_shared_entry(struct reader entry, struct function *function)
{
    read_fixed(&entry, 4);
    uint64_t version = read_fixed(&entry, 1);
    struct reader letters = entry;
    while (read_fixed(&entry, 1))
        continue;
    function->code_unit = read_varint(&entry, false);
    function->data_unit = read_varint(&entry, true);
    function->return_register = version == 1 ? read_fixed(&entry, 1) : read_varint(&entry, false);
    function->address_size = WORD_BYTES;
    struct reader extras = {entry.at, entry.at};
    for (uint64_t letter; (letter = read_fixed(&letters, 1));) {
        if (letter == 'z') {
            extras = read_block(&entry);
            function->has_extras = true;
        } else if (letter == 'R') {
            function->address_size = encoded_size(read_fixed(&extras, 1));
        } else if (letter == 'P') {
            read_fixed(&extras, encoded_size(read_fixed(&extras, 1)));
        } else if (letter == 'L') {
            read_fixed(&extras, 1);
        } else if (letter == 'S') {
            function->is_signal = true;
        } else if (!function->has_extras) {
            return false;
        }
    }
    function->shared_instructions = entry;
    return (version == 1 || version == 3) && function->address_size;
}

static bool find_function(const uint8_t *index, uintptr_t address, struct function *function)
{
    const uint8_t *found = search_index(index, address, &function->begin);
    if (!found)
        return false;
    struct reader entry = open_entry(found);
    const uint8_t *link = entry.at;
    uint64_t distance = read_fixed(&entry, 4);
    if (!distance || !read_shared_entry(open_entry(link - distance), function))
        return false;
    read_fixed(&entry, function->address_size);
    uint64_t size = read_fixed(&entry, function->address_size);
    if (function->has_extras)
        read_block(&entry);
    function->instructions = entry;
    return address - function->begin < size;
}

/* ---- Running its instructions up to an address ---- */

struct place {
    enum { PLACE_UNCHANGED, PLACE_UNDEFINED, PLACE_UNKNOWN, PLACE_KNOWN, PLACE_STORED } kind;
    enum unwind_base base;
    int64_t offset;
};

struct row {
    struct place top, return_address, frame_pointer;
};

struct machine {
    const struct function *function;
    uintptr_t address;
    struct row row, first_row, remembered[MOST_REMEMBERED_ROWS];
    unsigned remembered_count;
};

static struct place place_at(uint64_t number, int64_t offset)
{
    if (number != STACK_POINTER && number != FRAME_POINTER)
        return (struct place){PLACE_UNKNOWN, BASE_NONE, offset};
    return (struct place){
        PLACE_KNOWN, number == STACK_POINTER ? BASE_STACK_POINTER : BASE_FRAME_POINTER, offset};
}

/* It knows a register plus an offset, and the word that lies there. */
static struct place read_expression(struct reader *reader)
{
    struct reader expression = read_block(reader);
    uint64_t number = read_fixed(&expression, 1) - EXPRESSION_REGISTER_0;
    struct place place = place_at(number, (int64_t)read_varint(&expression, true));
    if (expression.at == expression.end || place.kind != PLACE_KNOWN)
        return place;
    bool is_load = read_fixed(&expression, 1) == EXPRESSION_LOAD && expression.at == expression.end;
    place.kind = is_load ? PLACE_STORED : PLACE_UNKNOWN;
    return place;
}

static int64_t read_offset(const struct machine *machine, struct reader *reader, bool is_signed)
{
    return (int64_t)(read_varint(reader, is_signed) * machine->function->data_unit);
}

/* Where a register's value has gone, by an instruction whose first operand has been read. */
static struct place read_saved(const struct machine *machine, struct reader *reader,
                               unsigned instruction, struct place first)
{
    switch (instruction) {
    case DO_SAVE:
    case DO_SAVE_EXTENDED:
    case DO_SAVE_SIGNED:
        return (struct place){PLACE_KNOWN, BASE_TOP,
                              read_offset(machine, reader, instruction == DO_SAVE_SIGNED)};
    case DO_SAVE_EXPRESSION:
        return read_expression(reader);
    case DO_RESTORE:
    case DO_RESTORE_EXTENDED:
        return first;
    case DO_UNDEFINED:
        return (struct place){PLACE_UNDEFINED};
    case DO_SAME_VALUE:
        return (struct place){PLACE_UNCHANGED};
    case DO_VALUE_EXPRESSION:
        read_block(reader);
        return (struct place){PLACE_UNKNOWN};
    default:
        read_varint(reader, false);
        return (struct place){PLACE_UNKNOWN};
    }
}

static void change_register(struct machine *machine, struct reader *reader, unsigned instruction,
                            uint64_t number)
{
    bool is_return = number == machine->function->return_register;
    struct place place = read_saved(machine, reader, instruction,
                                    is_return ? machine->first_row.return_address
                                              : machine->first_row.frame_pointer);
    if (is_return)
        machine->row.return_address = place;
    else if (number == FRAME_POINTER)
        machine->row.frame_pointer = place;
}

static void change_top(struct machine *machine, struct reader *reader, unsigned instruction)
{
    struct place *top = &machine->row.top;
    if (instruction == DO_TOP_EXPRESSION) {
        *top = read_expression(reader);
        return;
    }
    if (instruction == DO_TOP || instruction == DO_TOP_SIGNED || instruction == DO_TOP_REGISTER)
        *top = place_at(read_varint(reader, false), top->offset);
    if (instruction == DO_TOP || instruction == DO_TOP_OFFSET)
        top->offset = (int64_t)read_varint(reader, false);
    else if (instruction != DO_TOP_REGISTER)
        top->offset = read_offset(machine, reader, true);
}

/* False for one that it cannot follow. */
static bool run_instruction(struct machine *machine, struct reader *reader)
{
    unsigned byte = (unsigned)read_fixed(reader, 1);
    unsigned instruction = byte & ~OPERAND_MASK ? byte & ~OPERAND_MASK : byte;
    switch (instruction) {
    case DO_NOTHING:
    case DO_TOGGLE_SIGNING:
        return true;
    case DO_ARGUMENTS_SIZE:
        read_varint(reader, false);
        return true;
    case DO_ADVANCE:
        machine->address += (byte & OPERAND_MASK) * machine->function->code_unit;
        return true;
    case DO_ADVANCE_1 ... DO_ADVANCE_4:
        machine->address +=
            read_fixed(reader, 1u << (instruction - DO_ADVANCE_1)) * machine->function->code_unit;
        return true;
    case DO_SAVE:
    case DO_RESTORE:
        change_register(machine, reader, instruction, byte & OPERAND_MASK);
        return true;
    case DO_SAVE_EXTENDED ... DO_IN_REGISTER:
    case DO_SAVE_EXPRESSION ... DO_SAVE_SIGNED:
    case DO_VALUE ... DO_VALUE_EXPRESSION:
        change_register(machine, reader, instruction, read_varint(reader, false));
        return true;
    case DO_TOP ... DO_TOP_EXPRESSION:
    case DO_TOP_SIGNED ... DO_TOP_OFFSET_SIGNED:
        change_top(machine, reader, instruction);
        return true;
    case DO_REMEMBER:
        if (machine->remembered_count == MOST_REMEMBERED_ROWS)
            return false;
        machine->remembered[machine->remembered_count++] = machine->row;
        return true;
    case DO_RECALL:
        if (!machine->remembered_count)
            return false;
        machine->row = machine->remembered[--machine->remembered_count];
        return true;
    default:
        return false;
    }
}

static bool run_until(struct machine *machine, struct reader reader, uintptr_t address)
{
    while (reader.at < reader.end && machine->address <= address)
        if (!run_instruction(machine, &reader))
            return false;
    return true;
}

/* ---- Making a rule of the row ---- */

static bool offset_fits(int64_t offset, unsigned bits)
{
    int64_t limit = (int64_t)WORD_BYTES << (bits - 1);
    return offset % WORD_BYTES == 0 && offset >= -limit && offset < limit;
}

/* A large frame may save its registers at the far end from its top. */
static bool settle_slot(struct place *slot, const struct place *top)
{
    if (slot->kind == PLACE_KNOWN && slot->base == BASE_TOP && top->kind == PLACE_KNOWN &&
        !offset_fits(slot->offset, UNWIND_SLOT_BITS))
        *slot = (struct place){PLACE_KNOWN, top->base, top->offset + slot->offset};
    return slot->kind == PLACE_KNOWN && offset_fits(slot->offset, UNWIND_SLOT_BITS);
}

static union unwind_rule rule_of(struct row row, bool is_signal)
{
    if (row.return_address.kind == PLACE_UNDEFINED)
        return (union unwind_rule){.kind = UNWIND_OUTERMOST};
    bool keeps_frame_pointer = row.frame_pointer.kind <= PLACE_UNDEFINED;
    if (row.top.kind < PLACE_KNOWN || !offset_fits(row.top.offset, UNWIND_TOP_BITS) ||
        !settle_slot(&row.return_address, &row.top) ||
        !(keeps_frame_pointer || settle_slot(&row.frame_pointer, &row.top)))
        return (union unwind_rule){.kind = UNWIND_UNKNOWN};
    return (union unwind_rule){
        .kind = UNWIND_USUAL,
        .top_base = row.top.base,
        .top_offset = row.top.offset / WORD_BYTES,
        .top_is_stored = row.top.kind == PLACE_STORED,
        .return_base = row.return_address.base,
        .return_offset = row.return_address.offset / WORD_BYTES,
        .frame_base = row.frame_pointer.base,
        .frame_offset = row.frame_pointer.offset / WORD_BYTES,
        .is_signal = is_signal,
    };
}

union unwind_rule unwind_rule_at(const void *index, uintptr_t address)
{
    const union unwind_rule unknown = {.kind = UNWIND_UNKNOWN};
    struct function function = {0};
    if (!find_function(index, address, &function))
        return unknown;
    struct machine machine = {&function, function.begin};
    if (!run_until(&machine, function.shared_instructions, address))
        return unknown;
    machine.first_row = machine.row;
    return run_until(&machine, function.instructions, address)
               ? rule_of(machine.row, function.is_signal)
               : unknown;
}
