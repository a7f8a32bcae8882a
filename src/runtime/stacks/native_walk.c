#include "runtime/stacks/native_walk.h"

#include "base/hash.h"
#include "runtime/stacks/memo.h"
#include "runtime/stacks/peek.h"
#include "runtime/stacks/unwind_tables.h"

enum { SMALLEST_PAGE_BYTES = 4096, PAGE_KEY = 1, RULE_KEY = 2 };

struct walker {
    struct native_walk *walk;
    uint64_t seed;
    struct module module;    /* the latest that was looked up */
    uintptr_t readable_page; /* likewise */
    struct registers now;
    /* Where the frame pointer was last saved, if it has yet to be read. Most code uses that
     * register for data, which tells nothing of the stack. */
    uintptr_t frame_pointer_place;
    bool has_failed;
};

static bool is_readable(struct walker *walker, uintptr_t place)
{
    uintptr_t page = place / SMALLEST_PAGE_BYTES, word;
    if (place % sizeof word)
        return false;
    if (page == walker->readable_page)
        return true;
    uint64_t key = hash_mix(walker->seed + PAGE_KEY, page);
    if (!memo_find(key) && !memo_keep(key, peek(place, &word, sizeof word)))
        return false;
    walker->readable_page = page;
    return true;
}

static uintptr_t read_word(struct walker *walker, uintptr_t place)
{
    walker->has_failed = walker->has_failed || !is_readable(walker, place);
    if (walker->has_failed)
        return 0;
    struct stack_word word = {(const uintptr_t *)place, stack_read((const uintptr_t *)place)};
    walker->walk->words[walker->walk->word_count++] = word;
    return word.value;
}

static union unwind_rule rule_at(struct walker *walker, uintptr_t address)
{
    uint64_t key = hash_mix(walker->seed + RULE_KEY, address);
    union unwind_rule rule = {memo_find(key)};
    if (rule.bits)
        return rule;
    if (!module_holds(&walker->module, address))
        walker->module = module_find(address);
    rule = unwind_rule_at(walker->module.unwind_index, address);
    rule.may_be_replaced = walker->module.may_be_replaced;
    memo_keep(key, rule.bits);
    return rule;
}

static uintptr_t place_of(struct walker *walker, enum unwind_base base, int64_t words,
                          uintptr_t top)
{
    if (base == BASE_FRAME_POINTER && walker->frame_pointer_place) {
        walker->now.frame_pointer = read_word(walker, walker->frame_pointer_place);
        walker->frame_pointer_place = 0;
    }
    uintptr_t from = base == BASE_TOP             ? top
                     : base == BASE_STACK_POINTER ? walker->now.stack_pointer
                                                  : walker->now.frame_pointer;
    return from + (uintptr_t)words * sizeof(uintptr_t);
}

/* Arm's processors may sign a return address in its upper bits. */
static uintptr_t without_signature(uintptr_t address)
{
#if defined(__aarch64__)
    address &= (UINT64_C(1) << 48) - 1;
#endif
    return address;
}

/* Moves to the caller, whose instruction is 0 if there is none. A handler may have its own stack.
 */
static bool step(struct walker *walker, union unwind_rule rule)
{
    uintptr_t top = place_of(walker, rule.top_base, rule.top_offset, 0);
    if (rule.top_is_stored)
        top = read_word(walker, top);
    if (top <= walker->now.stack_pointer && !rule.is_signal)
        return false;
    uintptr_t address = without_signature(
        read_word(walker, place_of(walker, rule.return_base, rule.return_offset, top)));
    if (rule.frame_base != BASE_NONE)
        walker->frame_pointer_place = place_of(walker, rule.frame_base, rule.frame_offset, top);
    /* A return address may already belong to the line after the call. */
    walker->now.instruction = address && !rule.is_signal ? address - 1 : address;
    walker->now.stack_pointer = top;
    return !walker->has_failed;
}

static enum walk_end take_frames(struct walker *walker, const struct module *last)
{
    struct native_walk *walk = walker->walk;
    for (;;) {
        union unwind_rule rule = rule_at(walker, walker->now.instruction);
        walk->may_be_replaced |= rule.may_be_replaced;
        if (rule.kind == UNWIND_OUTERMOST)
            return WALK_WHOLE;
        if (rule.kind != UNWIND_USUAL || !step(walker, rule))
            return WALK_LOST;
        if (!walker->now.instruction || module_holds(last, walker->now.instruction))
            return WALK_WHOLE;
        if (walk->depth == LIMIT_STACK_DEPTH)
            return WALK_TOO_DEEP;
        walk->addresses[walk->depth++] = walker->now.instruction;
    }
}

void native_walk(struct native_walk *walk, const struct registers *start, const struct module *last,
                 uint64_t seed)
{
    struct walker walker = {walk, seed, .now = *start,
                            .readable_page = start->stack_pointer / SMALLEST_PAGE_BYTES};
    walk->depth = walk->word_count = 0;
    walk->may_be_replaced = false;
    walk->end = take_frames(&walker, last);
}
