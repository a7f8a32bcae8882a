/* `gputape complete WORD...` answers the scripts in shells/. It gets the words after "gputape", of
 * which the last is being typed and may be empty. The answer's first line is one of:
 *
 *     words      each further line is a whole word that fits, and after a tab what it means
 *     files      the word, or its part after "--option=", is a path
 *     command N  after the first N words, counting "gputape", comes a command of its own */
#include "cli/command.h"
#include "export/export.h"
#include "export/tables/relations.h"
#include "format/events.h"
#include "inject/injection.h"

#include <ctype.h>
#include <string.h>

struct grammar {
    const char *usage;
    struct option_specs options;
};

struct typing {
    const char *word;
    const char *part; /* its end, which is being completed: a value, or the last of a list */
};

static void offer(struct typing typing, const char *name, size_t length, const char *meaning)
{
    size_t typed = strlen(typing.part);
    if (typed <= length && strncmp(name, typing.part, typed) == 0)
        printf("%.*s%.*s\t%s\n", (int)(typing.part - typing.word), typing.word, (int)length, name,
               meaning);
}

static void offer_name(struct typing typing, const char *name, const char *meaning)
{
    offer(typing, name, strlen(name), meaning);
}

/* Of "a|b" or "[a | b]". Words in capitals only stand for something. */
static void offer_choices(struct typing typing, const char *choices)
{
    for (size_t length; *(choices += strspn(choices, "[| ")) && *choices != ']';
         choices += length) {
        length = strcspn(choices, "]| ");
        if (islower((unsigned char)*choices))
            offer(typing, choices, length, "");
    }
}

static struct typing last_of_list(struct typing typing)
{
    const char *comma = strrchr(typing.part, ',');
    return (struct typing){typing.word, comma ? comma + 1 : typing.part};
}

static void offer_views(struct typing typing)
{
    for (const struct view *const *view = views; *view; view++)
        offer_name(last_of_list(typing), (*view)->name, (*view)->summary);
    offer_name(typing, "all", "every view");
}

static void offer_formats(struct typing typing)
{
    for (const struct exporter *const *exporter = exporters; *exporter; exporter++)
        offer_name(typing, (*exporter)->name, (*exporter)->summary);
}

static void offer_tables(struct typing typing)
{
    for (size_t i = 0; i < RELATION_COUNT; i++)
        offer_name(typing, relations[i]->name, "");
}

static void offer_events(struct typing typing)
{
    for (unsigned kind = 1; kind < RECORD_KINDS; kind++)
        if (record_layout(kind))
            offer_name(typing, record_layout(kind)->name, "");
}

static const struct {
    const char *option;
    void (*offer)(struct typing typing);
} listed_values[] = {
    {"view", offer_views},
    {"format", offer_formats},
    {"table", offer_tables},
    {"event", offer_events},
};

static const char *choices_of(const struct option_spec *spec)
{
    for (const struct injection *const *injection = injections; *injection; injection++)
        for (const struct injection_option *option = (*injection)->options;
             option && option->spec.name; option++)
            if (option->choices && strcmp(option->spec.name, spec->name) == 0)
                return option->choices;
    return spec->value;
}

static bool names_a_file(const char *placeholder)
{
    return strcmp(placeholder, "PATH") == 0 || strcmp(placeholder, "FILE") == 0 ||
           strcmp(placeholder, "LIBRARY") == 0;
}

static void complete_value(struct typing typing, const struct option_spec *spec)
{
    puts(names_a_file(spec->value) ? "files" : "words");
    offer_choices(typing, choices_of(spec));
    for (size_t i = 0; i < COUNT_OF(listed_values); i++)
        if (strcmp(listed_values[i].option, spec->name) == 0)
            listed_values[i].offer(typing);
}

/* Takes "-o", "--output" or "--output=x". */
static const struct option_spec *find_option(const struct grammar *grammar, const char *word)
{
    size_t length = strcspn(word, "=");
    VECTOR_EACH (spec, &grammar->options) {
        if (word[1] == '-'
                ? strlen(spec->name) == length - 2 && strncmp(spec->name, word + 2, length - 2) == 0
                : length == 2 && spec->letter == word[1])
            return spec;
    }
    return NULL;
}

static void complete_option(const struct grammar *grammar, const char *word)
{
    const char *equals = strchr(word, '=');
    const struct option_spec *given = equals ? find_option(grammar, word) : NULL;
    if (given && given->value) {
        complete_value((struct typing){word, equals + 1}, given);
        return;
    }
    puts("words");
    word = word[1] ? word : "--";
    if (word[1] != '-')
        return;
    struct typing typing = {word, word + 2};
    VECTOR_EACH (spec, &grammar->options)
        offer_name(typing, spec->name, spec->help);
    offer_name(typing, "help", "list the options");
}

static void complete_operand(const struct grammar *grammar, const char *word, bool is_first)
{
    bool has_choices = islower((unsigned char)grammar->usage[strspn(grammar->usage, "[")]);
    if (is_first && has_choices) {
        puts("words");
        offer_choices((struct typing){word, word}, grammar->usage);
    } else {
        puts(*grammar->usage && strcmp(grammar->usage, "[OPTION...]") != 0 ? "files" : "words");
    }
}

/* `words` begins with the command's name, and `last` is the position of the word being typed. */
static void complete_argument(const struct grammar *grammar, char **words, int last)
{
    bool runs_command = strstr(grammar->usage, "-- COMMAND"), only_operands = false,
         is_first = true;
    for (int i = 1; i <= last; i++) {
        const char *word = words[i];
        bool is_option = !only_operands && *word == '-';
        if (!is_option && runs_command) {
            printf("command %d\n", i + 1);
            return;
        }
        if (i == last) {
            if (is_option)
                complete_option(grammar, word);
            else
                complete_operand(grammar, word, is_first);
            return;
        }
        is_first &= is_option;
        only_operands |= strcmp(word, "--") == 0;
        const struct option_spec *spec = is_option ? find_option(grammar, word) : NULL;
        if (spec && spec->value && !spec->optional && !strchr(word, '=') && ++i == last)
            complete_value((struct typing){words[i], words[i]}, spec);
    }
}

static void complete_command(const char *word)
{
    struct typing typing = {word, word};
    puts("words");
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->summary)
            offer_name(typing, (*command)->name, (*command)->summary);
    if (*word == '-') {
        offer_name(typing, "--help", "list the commands");
        offer_name(typing, "--version", "print the version");
    }
}

static int run(int argc, char **argv)
{
    if (argc < 2)
        return command_fail(EXIT_BAD_INPUT, "this is for shells; see 'gputape completions --help'");
    if (argc == 2 || (argc == 3 && strcmp(argv[1], "help") == 0)) {
        complete_command(argv[argc - 1]);
        return 0;
    }
    for (const struct command *const *command = commands; *command; command++) {
        if ((*command)->summary && strcmp((*command)->name, argv[1]) == 0) {
            struct grammar grammar = {(*command)->usage, command_options(*command)};
            complete_argument(&grammar, argv + 1, argc - 2);
            VECTOR_FREE(&grammar.options);
            return 0;
        }
    }
    puts("words");
    return 0;
}

const struct command command_complete = {.name = "complete", .run = run};
