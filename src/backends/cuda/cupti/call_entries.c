#include "call_entries.h"

#include <string.h>

struct call_entry call_entries[CALL_ENTRIES];

static size_t argument_size(char letter)
{
    return letter == 'i' ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* Where an argument lies, given where the one before it ends. */
static size_t argument_start(size_t end, char letter)
{
    size_t size = argument_size(letter);
    return (end + size - 1) & ~(size - 1);
}

static uint8_t argument_offset(const struct driver_call *call, char letter)
{
    size_t end = 0;
    for (const char *each = call->arguments; *each; each++) {
        if (*each == letter)
            return (uint8_t)argument_start(end, *each);
        end = argument_start(end, *each) + argument_size(*each);
    }
    return 0;
}

void call_entry_unpack(const struct call_entry *entry, const CUpti_CallbackData *call,
                       uint64_t words[MOST_ARGUMENTS])
{
    memset(words, 0, MOST_ARGUMENTS * sizeof *words);
    size_t end = 0;
    for (const char *each = entry->call.arguments; *each; each++, words++) {
        const char *place = (const char *)call->functionParams + argument_start(end, *each);
        *words = *each == 'i' ? *(const uint32_t *)(const void *)place
                              : *(const uint64_t *)(const void *)place;
        end = argument_start(end, *each) + argument_size(*each);
    }
}

static enum interest interest_in(enum call_role role)
{
    switch (role) {
    case ROLE_INSTANTIATE:
    case ROLE_UPDATE:
    case ROLE_MAKES_STREAMS:
    case ROLE_CAPTURE_BEGIN:
    case ROLE_CAPTURE_END:
    case ROLE_PROFILER_START:
    case ROLE_PROFILER_STOP:
        return INTEREST_ALWAYS;
    case ROLE_POLL:
    case ROLE_STREAM_DESTROY:
    case ROLE_EVENT_RECORD:
    case ROLE_HOLD:
        return INTEREST_WHILE_RECORDING;
    default:
        return role <= ROLE_LAST_RECORDED ? INTEREST_PLAIN : INTEREST_NONE;
    }
}

static enum stream_source stream_source_of(const struct driver_call *call)
{
    if (argument_position(call, 's') >= 0)
        return STREAM_ARGUMENT;
    if (argument_position(call, 'c') >= 0)
        return STREAM_CONFIGURATION;
    return call->on_default ? STREAM_DEFAULT : STREAM_NONE;
}

void call_entries_prepare(void)
{
    for (CUpti_CallbackId id = 1; id < CALL_ENTRIES; id++) {
        const char *symbol = NULL;
        if (cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &symbol) != CUPTI_SUCCESS)
            continue;
        for (const struct driver_call *call = driver_calls; call < driver_calls + driver_call_count;
             call++)
            if (strcmp(call->symbol, symbol) == 0)
                call_entries[id] =
                    (struct call_entry){*call, interest_in(call->role), stream_source_of(call),
                                        argument_offset(call, 's'), argument_offset(call, 'n')};
    }
}
