#include "timeline/job/communication.h"

#include "base/hash.h"
#include "base/macros.h"
#include "format/collective.h"

#include <ctype.h>

enum { SCOPES_SEARCHED = 4 };

static bool is_communication_kernel(struct communication_finder *finder, const struct work *work)
{
    static const char *const prefixes[] = {"nccl", "rccl", "msccl"};
    uint8_t *verdict = VECTOR_AT(&finder->verdicts_by_work, work->index);
    if (LIKELY(*verdict))
        return *verdict == VERDICT_YES;
    const char *name = work->name->text + (strncmp(work->name->text, "void ", 5) ? 0 : 5);
    *verdict = VERDICT_NO;
    for (size_t i = 0; i < COUNT_OF(prefixes) && work->kind == OPERATION_KERNEL; i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
            *verdict = VERDICT_YES;
    return *verdict == VERDICT_YES;
}

/* Libraries spell these as MPI_Allreduce, ncclAllReduce or _reduce_scatter_base. */
static enum communication_verdict judge_collective(const char *name)
{
    static const char *const full_exchanges[] = {"allreduce", "allgather", "alltoall",
                                                 "reducescatter"};
    char letters[64];
    size_t count = 0;
    for (; *name && count < sizeof letters - 1; name++)
        if (isalpha((unsigned char)*name))
            letters[count++] = (char)tolower((unsigned char)*name);
    letters[count] = 0;
    for (size_t i = 0; i < COUNT_OF(full_exchanges); i++) {
        const char *found = strstr(letters, full_exchanges[i]);
        /* The forms that end in v or w may send nothing to some ranks. */
        if (found && strspn(found + strlen(full_exchanges[i]), "vw") == 0)
            return VERDICT_YES;
    }
    return strstr(letters, "barrier") ? VERDICT_EVEN_IF_EMPTY : VERDICT_NO;
}

static bool synchronises(struct communication_finder *finder, const struct communication *found)
{
    uint8_t *verdict = VECTOR_AT(&finder->verdicts_by_name, found->name->index);
    if (!*verdict)
        *verdict = judge_collective(found->name->text);
    /* Imported kernels have no size, but an empty collective launches none. */
    bool has_data = found->bytes > 0 || found->on_device;
    return *verdict == VERDICT_EVEN_IF_EMPTY || (*verdict == VERDICT_YES && has_data);
}

static const struct attribute *attributes_of_kernel(const struct operation *operation)
{
    if (attribute_find(operation->attributes, COLLECTIVE_NAME))
        return operation->attributes;
    const struct scope *scope = operation->scope;
    for (int searched = 0; scope && searched < SCOPES_SEARCHED; searched++, scope = scope->parent) {
        const struct attribute *attributes =
            (scope->original ? scope->original : scope)->attributes;
        if (attribute_find(attributes, COLLECTIVE_NAME))
            return attributes;
    }
    return NULL;
}

static int64_t whole_number(const struct attribute *attributes, const char *key)
{
    const struct attribute *found = attribute_find(attributes, key);
    return found && !found->text && found->number >= 0 && found->number < 0x1p53
               ? (int64_t)found->number
               : -1;
}

static const struct name *text_of(const struct attribute *attributes, const char *key)
{
    const struct attribute *found = attribute_find(attributes, key);
    return found ? found->text : NULL;
}

static uint64_t count_one_more(struct communication_finder *finder, const struct process *process,
                               uint64_t series)
{
    uint64_t key = hash_mix(series, process->index);
    uintptr_t count = (uintptr_t)map_get(&finder->counts, key) + 1;
    map_put(&finder->counts, key, (void *)count);
    return count;
}

static void describe(struct communication_finder *finder, const struct process *process,
                     bool replayed, const struct attribute *attributes, struct communication *found)
{
    const struct name *name = text_of(attributes, COLLECTIVE_NAME);
    const struct name *communicator = text_of(attributes, COLLECTIVE_COMMUNICATOR);
    int64_t sequence = whole_number(attributes, COLLECTIVE_SEQUENCE);
    int64_t ranks = whole_number(attributes, COLLECTIVE_RANKS);
    found->name = name ? name : found->name;
    found->bytes = whole_number(attributes, COLLECTIVE_BYTES);
    if (!communicator)
        return;
    bool full_exchange = synchronises(finder, found);
    /* Imported traces have no numbers: count only what every rank is sure to take part in. */
    if (sequence <= 0 && !full_exchange)
        return;
    found->synchronises = full_exchange;
    found->ranks = ranks > 0 && ranks <= UINT32_MAX ? (uint32_t)ranks : 0;
    found->series = hash_bytes(0, communicator->text, communicator->length);
    /* A graph's node has the number of its capture in every replay. */
    if (replayed && sequence > 0)
        found->series = hash_mix(found->series, (uint64_t)sequence);
    found->ordinal = replayed || sequence <= 0 ? count_one_more(finder, process, found->series)
                                               : (uint64_t)sequence;
}

bool communication_in_kernel(struct communication_finder *finder, const struct operation *operation,
                             struct communication *found)
{
    if (!is_communication_kernel(finder, operation->work) || !operation_is_busy(operation))
        return false;
    *found = (struct communication){operation->work->name, operation->stack, operation->start_ns,
                                    operation->end_ns, .on_device = true};
    describe(finder, operation->queue->process, operation->flags & OPERATION_REPLAYED,
             attributes_of_kernel(operation), found);
    return true;
}

bool communication_in_call(struct communication_finder *finder, const struct call *call,
                           struct communication *found)
{
    if (call->kind != CALL_COMMUNICATE || call->flags & CALL_OPEN)
        return false;
    *found = (struct communication){call->name, call->stack, call->start_ns, call->end_ns};
    describe(finder, call->thread->process, false, call->attributes, found);
    return true;
}

void communication_finder_free(struct communication_finder *finder)
{
    VECTOR_FREE(&finder->verdicts_by_work);
    VECTOR_FREE(&finder->verdicts_by_name);
    map_free(&finder->counts);
}
