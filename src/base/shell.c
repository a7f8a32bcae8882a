#include "base/shell.h"

#include <string.h>

static const char plain[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";

static void append_quoted(struct buffer *command, const char *word, size_t length)
{
    const char *quote = length && strspn(word, plain) >= length ? "" : "'";
    buffer_printf(command, "%s%s", command->count ? " " : "", quote);
    for (const char *at = word; at < word + length; at++)
        buffer_append(command, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    buffer_append_text(command, quote);
}

void shell_append_word(struct buffer *command, const char *word)
{
    append_quoted(command, word, strlen(word));
}

/* The length of the word at the start of a line if a shell takes it as mere text, and else 0. */
static size_t quoted_length(const char *line)
{
    const char *at = line;
    while (*(at += strspn(at, plain)) && *at != ' ') {
        if (at[0] == '\\' && at[1] == '\'')
            at += 2;
        else if (at[0] == '\'' && strchr(at + 1, '\''))
            at = strchr(at + 1, '\'') + 1;
        else
            return 0;
    }
    return (size_t)(at - line);
}

void shell_append_line(struct buffer *command, const char *line)
{
    for (size_t length; *(line += strspn(line, " ")); line += length) {
        if ((length = quoted_length(line)))
            buffer_printf(command, "%s%.*s", command->count ? " " : "", (int)length, line);
        else
            append_quoted(command, line, length = strcspn(line, " "));
    }
}
