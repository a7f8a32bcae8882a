#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool error_set(struct error *error, const char *format, ...)
{
    /* An argument may be the error's own text. */
    struct error fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    for (char *at = fresh.text; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = '?';
    *error = fresh;
    return false;
}

bool error_cannot_open(struct error *error, const char *path)
{
    return error_set(error, "cannot open %s: %s%s", path, strerror(errno),
                     errno == EMFILE ? "; each tape needs one, so raise 'ulimit -n'" : "");
}
