#include "timeline/xla.h"

#include "base/macros.h"
#include "timeline/redaction.h"

#include <ctype.h>
#include <string.h>

struct span {
    const char *begin, *end;
};

static size_t size_of(struct span span)
{
    return (size_t)(span.end - span.begin);
}

static struct span span_of(const char *text)
{
    return (struct span){text, text + strlen(text)};
}

static bool starts_with(struct span span, const char *prefix)
{
    return size_of(span) >= strlen(prefix) && memcmp(span.begin, prefix, strlen(prefix)) == 0;
}

static bool equals(struct span span, const char *text)
{
    return size_of(span) == strlen(text) && starts_with(span, text);
}

/* Takes what comes before a divider that is outside all brackets, and steps past that. */
static struct span take_until(struct span *rest, char divider)
{
    struct span part = {rest->begin, rest->begin};
    for (int depth = 0; part.end < rest->end && (depth > 0 || *part.end != divider); part.end++)
        depth += (*part.end == '(' || *part.end == '[') - (*part.end == ')' || *part.end == ']');
    rest->begin = part.end + (part.end < rest->end);
    return part;
}

/* ---- Scopes ---- */

/* Of "key=value,key=value". It is empty if there is none. */
static struct span value_of(struct span facts, const char *key)
{
    while (size_of(facts)) {
        struct span value = take_until(&facts, ',');
        if (equals(take_until(&value, '='), key))
            return value;
    }
    return facts;
}

struct reading {
    struct catalog *catalog;
    struct scope_levels *levels;
};

static void add_level(struct reading *reading, struct span name, enum scope_kind kind)
{
    struct scope_levels *levels = reading->levels;
    levels->count -= levels->count == MOST_SCOPE_LEVELS; /* the last says most */
    levels->items[levels->count++] =
        (struct scope_level){catalog_name(reading->catalog, name.begin, size_of(name)), kind};
}

/* An operation's settings follow its name in square brackets. */
static void add_path(struct reading *reading, struct span path)
{
    while (size_of(path)) {
        struct span part = take_until(&path, '/');
        const char *settings = memchr(part.begin, '[', size_of(part));
        part.end = settings && settings > part.begin && !size_of(path) ? settings : part.end;
        if (size_of(part) && !equals(part, "jit(main)"))
            add_level(reading, part, SCOPE_MODULE);
    }
}

/* JAX names the module of jit(step) "jit_step". Returns that start's length, or 0. */
static size_t transformation_size(struct span module)
{
    return starts_with(module, "jit_")                                    ? 4
           : starts_with(module, "pjit_") || starts_with(module, "pmap_") ? 5
                                                                          : 0;
}

static void add_module(struct reading *reading, const char *verb, struct span module)
{
    int size = (int)transformation_size(module), length = (int)size_of(module);
    char *text = size ? text_format("%s%.*s(%.*s)", verb, size - 1, module.begin, length - size,
                                    module.begin + size)
                      : text_format("%s%.*s", verb, length, module.begin);
    add_level(reading, span_of(text), SCOPE_USER);
    free(text);
}

static void add_autotuning(struct reading *reading, struct span subject)
{
    add_level(reading, span_of("autotuning"), SCOPE_AUTOTUNE);
    add_level(reading, subject, SCOPE_MODULE);
}

/* The autotuner tries one operation at a time, as a module that is no program. It does so on
 * threads of its own, which also fill and check its buffers. */
static void read_module(struct reading *reading, struct span facts)
{
    struct scope_levels *levels = reading->levels;
    struct span module = value_of(facts, "hlo_module");
    if (!size_of(value_of(facts, "program_id")) && !transformation_size(module)) {
        add_autotuning(reading, module);
        levels->is_threads_job = true;
        return;
    }
    add_path(reading, value_of(facts, "prefix"));
    if (!levels->count)
        add_module(reading, "", module);
    levels->items[0].kind = SCOPE_USER;
    levels->ends_threads_job = true;
}

/* A command buffer only carries other operations. A fusion's name is what its parts share. */
static void read_operation(struct reading *reading, struct span facts)
{
    struct scope_levels *levels = reading->levels;
    struct span numbered = value_of(facts, "hlo_op"), operation = take_until(&numbered, '.');
    if (starts_with(operation, "command_buffer"))
        return;
    add_path(reading, value_of(facts, "name"));
    if (!levels->count || (size_of(operation) > 6 && memcmp(operation.end - 6, "fusion", 6) == 0))
        add_level(reading, operation, SCOPE_OPERATOR);
    levels->items[levels->count - 1].kind = SCOPE_OPERATOR;
}

static void read_range(struct reading *reading, struct span title, struct span facts)
{
    if (equals(title, "XlaModule"))
        read_module(reading, facts);
    else if (equals(title, "Thunk"))
        read_operation(reading, facts);
    else if (equals(title, "XlaCompile"))
        add_module(reading, "compile ", value_of(facts, "module"));
    else if (starts_with(title, "XlaAutotuner"))
        add_autotuning(reading, title);
    else if (starts_with(title, "XlaPass") && size_of(value_of(facts, "name")))
        add_level(reading, value_of(facts, "name"), SCOPE_OPERATOR);
    else
        add_level(reading, title, SCOPE_OPERATOR);
}

/* A module's name has lost the function's punctuation, as "jit__lambda" has of jit(<lambda>). */
static bool is_same_function(const char *a, const char *b)
{
    for (;; a++, b++) {
        while (*a && !isalnum((unsigned char)*a))
            a++;
        while (*b && !isalnum((unsigned char)*b))
            b++;
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* An operation's path may start again from its module. */
static void drop_what_encloses(struct scope_levels *levels, const struct scope *parent)
{
    size_t same = 0;
    for (const struct scope *scope = parent; scope && !same; scope = scope->parent)
        same = scope->kind == SCOPE_USER && levels->count > 1 &&
               levels->items[0].kind == SCOPE_MODULE &&
               is_same_function(scope->name->text, levels->items[0].name->text);
    levels->count -= same;
    memmove(levels->items, levels->items + same, levels->count * sizeof *levels->items);
}

bool xla_read_levels(struct xla *xla, struct catalog *catalog, const struct scope *parent,
                     const struct name *name, struct scope_levels *levels)
{
    const char *title = name->text + (strncmp(name->text, "TSL:", 4) == 0 ? 4 : 0), *mark;
    if ((strncmp(title, "Xla", 3) != 0 && strncmp(title, "Thunk:#", 7) != 0) ||
        !(mark = strstr(title, ":#")))
        return false;
    struct scope_levels *known = map_get(&xla->levels_by_name, name->index);
    if (!known) {
        struct span facts = span_of(mark + 2);
        facts.end -= size_of(facts) && facts.end[-1] == '#';
        known = ARENA_NEW(&xla->arena, struct scope_levels);
        read_range(&(struct reading){catalog, known}, (struct span){title, mark}, facts);
        map_put(&xla->levels_by_name, name->index, known);
    }
    *levels = *known;
    drop_what_encloses(levels, parent);
    return true;
}

/* ---- Lines ----
 *
 * The text is a tree, with a line such as "-- /app/net.py:10:80[Net.__call__] mul" for each frame,
 * whose dashes give its depth. A fusion has a branch for each of its parts. */

static size_t depth_of(const char *line)
{
    size_t dashes = strspn(line, "-");
    return line[dashes] == ' ' ? dashes : 0;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

/* The line of a depth that has most lines under it, before any of a lesser depth. */
static const char *heaviest_branch(const char *line, size_t depth)
{
    const char *heaviest = NULL, *branch = NULL;
    for (size_t weight = 0, most = 0; *line && depth_of(line) >= depth; line = next_line(line)) {
        if (depth_of(line) == depth) {
            branch = line;
            weight = 0;
        }
        if (++weight > most) {
            most = weight;
            heaviest = branch;
        }
    }
    return heaviest;
}

/* Angle brackets are written as in HTML. */
static const struct name *unescaped_name(struct catalog *catalog, struct span span)
{
    struct buffer text = {0};
    while (size_of(span)) {
        bool is_angle = starts_with(span, "&lt;") || starts_with(span, "&gt;");
        VECTOR_PUSH(&text, !is_angle ? *span.begin : span.begin[1] == 'l' ? '<' : '>');
        span.begin += is_angle ? 4 : 1;
    }
    const struct name *name = catalog_name(catalog, text.items, text.count);
    VECTOR_FREE(&text);
    return name;
}

static const struct stack *add_frame(struct catalog *catalog, const struct stack *stack,
                                     const char *line)
{
    const char *path = line + depth_of(line) + 1, *number = path, *end = path + strcspn(path, "\n");
    while (number < end && !(*number == ':' && isdigit((unsigned char)number[1])))
        number++;
    const char *open = memchr(number, '[', (size_t)(end - number));
    const char *close = open ? memchr(open, ']', (size_t)(end - open)) : NULL;
    if (!close)
        return stack;
    struct frame frame = {
        .line = (uint32_t)strtoul(number + 1, NULL, 10),
        .language = LANGUAGE_PYTHON,
        .function =
            redact_any_name(catalog, unescaped_name(catalog, (struct span){open + 1, close})),
        .path = unescaped_name(catalog, (struct span){path, number}),
        .source = &empty_name,
        .statement = &empty_name,
    };
    frame.file = redact_file(catalog, frame.path);
    return catalog_stack(catalog, stack, catalog_frame(catalog, frame));
}

const struct stack *xla_extend_stack(struct xla *xla, struct catalog *catalog,
                                     const struct stack *stack, const struct name *sources)
{
    uint64_t key = (uint64_t)(stack ? stack->index : 0) << 32 | sources->index;
    const struct stack *known = map_get(&xla->stacks, key);
    if (known)
        return known;
    const char *line = sources->text;
    while (*line && !depth_of(line))
        line = next_line(line);
    for (size_t depth = 1; depth <= LIMIT_STACK_DEPTH && (line = heaviest_branch(line, depth));
         depth++, line = next_line(line))
        stack = add_frame(catalog, stack, line);
    if (stack)
        map_put(&xla->stacks, key, (void *)stack);
    return stack;
}

void xla_free(struct xla *xla)
{
    map_free(&xla->levels_by_name);
    map_free(&xla->stacks);
    arena_free(&xla->arena);
}
