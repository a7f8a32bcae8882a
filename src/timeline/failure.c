#include "timeline/failure.h"

#include "base/signal_name.h"

#include <stdio.h>
#include <stdlib.h>

enum { SHELL_SIGNAL_BASE = 128 };

void failure_describe(const struct property *properties, char *text, size_t size)
{
    const struct name *death = property_find(properties, "death");
    const struct name *status = property_find(properties, "exit_status");
    long number = status ? strtol(status->text, NULL, 10) : 0;
    const char *signal = number > 0 ? signal_name(number - SHELL_SIGNAL_BASE) : NULL;
    if (death)
        snprintf(text, size, "%s", death->text);
    else if (signal)
        snprintf(text, size, "the program ended with status %ld, as after %s", number, signal);
    else if (number)
        snprintf(text, size, "the program ended with status %ld", number);
}
