#include "print/terminal.h"

#include "base/macros.h"
#include "base/utf8.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum { LEAST_WIDTH = 40, MOST_WIDTH = 10000, FILE_WIDTH = 132 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static size_t width_of(int descriptor)
{
    struct winsize size;
    long width = variable("COLUMNS") ? strtol(variable("COLUMNS"), NULL, 10) : 0;
    /* An exported COLUMNS goes stale when the window changes. */
    if (ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col)
        width = size.ws_col;
    return width <= 0 ? FILE_WIDTH : (size_t)LESSER(GREATER(width, LEAST_WIDTH), MOST_WIDTH);
}

static bool locale_is_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (variable(names[i]))
            return strcasestr(variable(names[i]), "utf") != NULL;
    return false;
}

struct terminal terminal_of(FILE *stream)
{
    bool dumb = variable("TERM") && strcmp(variable("TERM"), "dumb") == 0;
    return (struct terminal){
        .stream = stream,
        .width = width_of(fileno(stream)),
        .colour = isatty(fileno(stream)) && !dumb && !variable("NO_COLOR"),
        .unicode = locale_is_utf8(),
    };
}

/* Controls, line separators and the marks that reorder the text around them. */
static bool is_harmful(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069) || character == UTF8_INVALID;
}

void text_append_printable(struct buffer *buffer, const char *text, size_t length)
{
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t character;
        size = utf8_decode(text + at, length - at, &character);
        if (!is_harmful(character))
            buffer_append(buffer, text + at, size);
        else if (character == '\n' || character == '\t')
            buffer_append_text(buffer, character == '\n' ? "\\n" : "\\t");
        else if (size == 1)
            buffer_printf(buffer, "\\x%02x", (unsigned char)text[at]);
        else
            buffer_printf(buffer, "\\u%04x", character);
    }
}

static locale_t utf8_locale;

static void open_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static size_t character_width(uint32_t character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (character < 0x80)
        return 1;
    pthread_once(&once, open_utf8_locale);
    locale_t previous = uselocale(utf8_locale);
    int width = wcwidth((wchar_t)character);
    uselocale(previous);
    return width < 0 ? 1 : (size_t)width;
}

/* Returns the size of what fits, and replaces `width` with how wide that is. */
static size_t measure(const char *text, size_t *width)
{
    size_t at = 0, used = 0;
    while (text[at]) {
        uint32_t character;
        size_t size = utf8_decode(text + at, strnlen(text + at, 4), &character);
        size_t added = character_width(character);
        if (used + added > *width)
            break;
        used += added;
        at += size;
    }
    *width = used;
    return at;
}

size_t text_width(const char *text)
{
    size_t width = SIZE_MAX;
    measure(text, &width);
    return width;
}

size_t text_prefix_size(const char *text, size_t width)
{
    return measure(text, &width);
}

static void put_styled(const struct terminal *terminal, enum style style, const char *text,
                       size_t size)
{
    static const char *const codes[] = {
        [STYLE_TITLE] = "1", [STYLE_FAINT] = "2",    [STYLE_ACCENT] = "36",
        [STYLE_GOOD] = "32", [STYLE_WARNING] = "33",
    };
    if (terminal->colour && style != STYLE_PLAIN && size)
        fprintf(terminal->stream, "\x1b[%sm%.*s\x1b[0m", codes[style], (int)size, text);
    else
        fwrite(text, 1, size, terminal->stream);
}

size_t terminal_print(const struct terminal *terminal, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    struct buffer printable = {0};
    text_append_printable(&printable, text, strlen(text));
    put_styled(terminal, style, buffer_text(&printable), printable.count);
    size_t width = text_width(buffer_text(&printable));
    VECTOR_FREE(&printable);
    free(text);
    return width;
}

void terminal_pad(const struct terminal *terminal, size_t width)
{
    fprintf(terminal->stream, "%*s", (int)width, "");
}

void terminal_print_wrapped(const struct terminal *terminal, enum style style, size_t indent,
                            const char *text)
{
    struct buffer printable = {0};
    text_append_printable(&printable, text, strlen(text));
    size_t room = terminal->width > indent + 10 ? terminal->width - indent : 10;
    const char *rest = buffer_text(&printable);
    do {
        size_t size = text_prefix_size(rest, room);
        const char *space = rest[size] ? memrchr(rest, ' ', size + 1) : NULL;
        /* A word that is longer than a line, such as a path, stays whole for copying. */
        if (rest[size])
            size =
                space && space > rest ? (size_t)(space - rest) : size + strcspn(rest + size, " ");
        put_styled(terminal, style, rest, size);
        fputc('\n', terminal->stream);
        rest += size + strspn(rest + size, " ");
        terminal_pad(terminal, *rest ? indent : 0);
    } while (*rest);
    VECTOR_FREE(&printable);
}
