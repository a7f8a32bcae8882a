/* A stack is walked once, and from then on known by the words that its walk went by. If they still
 * hold the same values, a walk from the same place would give the same frames: so a known stack is
 * exact, at the price of one comparison a word, none of which waits for another.
 *
 * The stacks that start at one place form a tree. Where a word differs from a known stack's, its
 * value picks the branch, which has the remaining words of another. Each word is read only when all
 * before it have matched, and so only if a walk would read it too. */
#include "runtime/stacks/native_stack.h"

#include "base/hash.h"
#include "base/macros.h"
#include "format/raw_frame.h"
#include "runtime/stacks/memo.h"
#include "runtime/stacks/native_walk.h"
#include "runtime/state.h"

#include <unistd.h>

enum { KNOWN_WORDS = 1 << 18 };

/* ---- One thread at a time walks or asks the loader, and none does so across a fork ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool lock_is_stuck; /* so that nobody else waits for it */
static _Thread_local volatile bool is_inside;
static _Thread_local bool is_forking;

/* False in a signal handler that has interrupted this thread's own walk. */
static bool enter(void)
{
    if (is_inside)
        return false;
    is_inside = true;
    bool is_locked = lock_within(&lock, lock_is_stuck ? 0 : SECOND_NS);
    if (lock_is_stuck == is_locked)
        lock_is_stuck = !is_locked;
    return is_inside = is_locked;
}

static void leave(void)
{
    pthread_mutex_unlock(&lock);
    is_inside = false;
}

/* A child would inherit the loader's lock from a thread that it does not have. */
static void before_fork(void)
{
    is_forking = enter();
}

static void after_fork(void)
{
    if (is_forking)
        leave();
    is_forking = false;
}

static struct module interpreter;

bool native_stack_prepare(uintptr_t in_python)
{
    static pid_t prepared_in;
    if (!CAN_WALK_NATIVE_STACKS) {
        gtrt_note(NOTE_INFO, "Native stacks are taken only on x86-64 and 64-bit Arm.");
        return false;
    }
    if (!prepared_in)
        pthread_atfork(before_fork, after_fork, after_fork);
    else if (prepared_in != getpid())
        lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    prepared_in = getpid();
    if (in_python && !interpreter.end && enter()) {
        interpreter = module_find(in_python);
        leave();
    }
    return true;
}

/* ---- Recognising a stack ---- */

/* A branch is a run of words that never changes. It ends with one that cannot match, whose value is
 * the stack's id, under the count of unloads for which that holds. A memo has the branch's address,
 * plus BRANCH_MAY_BE_REPLACED. */
static const uintptr_t no_word;
enum { BRANCH_MAY_BE_REPLACED = 1 };

struct search {
    uint64_t key;     /* of the branch that is missing */
    uint32_t matched; /* the first words of a walk, which that branch need not repeat */
};

static __attribute__((noinline)) uint32_t count_unloads(void)
{
    if (!enter())
        return UINT32_MAX;
    uint32_t unloads = modules_unloaded();
    leave();
    return unloads;
}

static inline uint32_t find_known(struct search *search)
{
    for (uint64_t branch; (branch = memo_find(search->key));) {
        const struct stack_word *first = (const void *)(branch & ~BRANCH_MAY_BE_REPLACED);
        const struct stack_word *word = first;
        uintptr_t found;
        while ((found = stack_read(word->place)) == word->value)
            word++;
        bool may_be_replaced = branch & BRANCH_MAY_BE_REPLACED;
        if (word->place == &no_word &&
            (!may_be_replaced || (found = count_unloads()) == word->value >> 32))
            return (uint32_t)word->value;
        search->key = hash_mix((uintptr_t)word, found);
        /* Other code at the same addresses would be walked by other words. */
        search->matched = may_be_replaced ? 0 : search->matched + (uint32_t)(word - first) + 1;
    }
    return 0;
}

/* ---- Learning one. The lock guards all that is static here. ---- */

/* When there is no more room, further stacks are walked each time. */
static void keep_branch(const struct search *search, const struct native_walk *walk, uint32_t id,
                        uint32_t unloads)
{
    static struct stack_word known[KNOWN_WORDS];
    static uint32_t used;
    uint32_t count = walk->word_count - search->matched;
    if (!id || walk->word_count < search->matched || used + count >= KNOWN_WORDS)
        return;
    struct stack_word *branch = &known[used];
    memcpy(branch, &walk->words[search->matched], count * sizeof *branch);
    branch[count] = (struct stack_word){&no_word, (uint64_t)unloads << 32 | id};
    used += count + 1;
    memo_keep(search->key,
              (uintptr_t)branch + (walk->may_be_replaced ? BRANCH_MAY_BE_REPLACED : 0));
}

static uint32_t define_stack(const struct native_walk *walk, uint32_t base, uint64_t seed)
{
    static struct raw_frame frames[LIMIT_STACK_DEPTH];
    struct module module = {0};
    uint32_t module_id = 0, length = walk->depth * sizeof *frames;
    for (uint32_t i = 0; i < walk->depth; i++) {
        if (!module_holds(&module, walk->addresses[i])) {
            module = module_find(walk->addresses[i]);
            module_id = module_define(&module, seed);
        }
        frames[i] = (struct raw_frame){module_id, module_id ? walk->addresses[i] - module.bias : 0};
    }
    /* Python's frames are known even if the way to them is not. */
    bool cut = walk->end == WALK_TOO_DEEP || (walk->end == WALK_LOST && !base);
    return gtrt_define_bytes(RECORD(raw_stack, .base = base, .cut = cut, .length = length), frames,
                             length);
}

static __attribute__((noinline)) uint32_t learn_stack(const struct registers *start,
                                                      struct search search, uint32_t base)
{
    static struct native_walk walk;
    BE_A_GUEST;
    if (!enter())
        return base;
    uint32_t unloads = modules_unloaded();
    uint64_t seed = hash_mix(gtrt_generation(), ~(uint64_t)unloads);
    native_walk(&walk, start, base ? &interpreter : &(struct module){0}, seed);
    uint64_t key =
        hash_bytes(hash_mix(seed, base), walk.addresses, walk.depth * sizeof *walk.addresses);
    uint32_t id = memo_find(key);
    if (!id)
        id = memo_keep(key, define_stack(&walk, base, seed));
    keep_branch(&search, &walk, id, unloads);
    leave();
    return id;
}

__attribute__((noinline)) uint32_t native_stack_own(uint32_t generation, uint32_t python_stack)
{
    struct registers here = registers_here();
    struct search search = {
        hash_mix((uint64_t)generation << 32 | python_stack, here.frame_pointer)};
    uint32_t id = find_known(&search);
    return LIKELY(id) ? id : learn_stack(&here, search, python_stack);
}
