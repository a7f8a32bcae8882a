#include "print/distinct_names.h"

#include "print/short_name.h"
#include "print/terminal.h"

#include <ctype.h>
#include <string.h>

enum { MOST_TAG_WORDS = 3, LONGEST_TAG_WORD = 16 };

struct entry {
    struct column_name *name;
    const char *word; /* the next to compare, */
    size_t word_size; /* or 0 at the name's end */
    struct buffer tag;
};

/* Neighbouring entries. */
struct run {
    struct entry *first, *end;
};

static void shorten(struct column_name *name, const char *tail, const char *ellipsis)
{
    size_t width = name->width - LESSER(text_width(tail), name->width);
    name->text.count = 0;
    short_name_append(&name->text, name->cell->text, name->cell->length, width);
    if (text_width(buffer_text(&name->text)) > width) {
        ellipsis = width > 2 * text_width(ellipsis) ? ellipsis : "";
        name->text.count = text_prefix_size(name->text.items, width - text_width(ellipsis));
        buffer_append_text(&name->text, ellipsis);
    }
    buffer_append_text(&name->text, tail);
    buffer_text(&name->text);
}

static int compare_bytes(const char *a, size_t a_size, const char *b, size_t b_size)
{
    int order = memcmp(a, b, LESSER(a_size, b_size));
    return order ? order : COMPARE(a_size, b_size);
}

static int compare_names(const void *left, const void *right)
{
    const struct cell *a = ((const struct entry *)left)->name->cell;
    const struct cell *b = ((const struct entry *)right)->name->cell;
    return compare_bytes(a->text, a->length, b->text, b->length);
}

static int compare_texts(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return strcmp(a->name->text.items, b->name->text.items);
}

static int compare_words(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return compare_bytes(a->word, a->word_size, b->word, b->word_size);
}

typedef int comparison(const void *left, const void *right);

static void sort_run(struct run run, comparison *compare)
{
    qsort(run.first, (size_t)(run.end - run.first), sizeof *run.first, compare);
}

static struct run take_equals(struct run *rest, comparison *compare)
{
    struct run run = {rest->first, rest->first + 1};
    while (run.end < rest->end && !compare(run.first, run.end))
        run.end++;
    rest->first = run.end;
    return run;
}

static bool has_several_names(struct run run)
{
    return take_equals(&run, compare_names).end < run.end;
}

static bool is_in_word(char character)
{
    return isalnum((unsigned char)character) || character & 0x80;
}

/* A lambda's ordinal, as in {lambda()#3}, tells a reader nothing. */
static void step_to_next_word(struct entry *entry)
{
    const char *start = entry->name->cell->text, *end = start + entry->name->cell->length;
    do {
        for (entry->word += entry->word_size; entry->word < end && !is_in_word(*entry->word);)
            entry->word++;
        for (entry->word_size = 0; is_in_word(entry->word[entry->word_size]);)
            entry->word_size++;
    } while (entry->word_size && entry->word - start > 2 && memcmp(entry->word - 2, ")#", 2) == 0);
}

/* Steps all on to the first word in which some differ. False if there is none. */
static bool find_difference(struct run run)
{
    for (bool differ = false;;) {
        for (struct entry *entry = run.first; entry < run.end; entry++) {
            step_to_next_word(entry);
            differ |= compare_words(entry, run.first) != 0;
        }
        if (differ || !run.first->word_size)
            return differ;
    }
}

static void tag_by_words(struct run run, int words_left)
{
    if (!words_left || !has_several_names(run) || !find_difference(run))
        return;
    sort_run(run, compare_words);
    size_t shared = 0; /* by the first and the last word, and so by all */
    while (shared < LESSER(run.first->word_size, run.end[-1].word_size) &&
           run.first->word[shared] == run.end[-1].word[shared])
        shared++;
    for (struct entry *entry = run.first; entry < run.end; entry++) {
        size_t skipped = entry->word_size > LONGEST_TAG_WORD
                             ? LESSER(shared, entry->word_size - LONGEST_TAG_WORD)
                             : 0;
        if (entry->word_size)
            buffer_append_text(&entry->tag, entry->tag.count ? " " : " [");
        text_append_printable(&entry->tag, entry->word + skipped,
                              LESSER(entry->word_size, (size_t)LONGEST_TAG_WORD));
    }
    while (run.first < run.end)
        tag_by_words(take_equals(&run, compare_words), words_left - 1);
}

static void tell_apart_by_words(struct run run, const char *ellipsis)
{
    tag_by_words(run, MOST_TAG_WORDS);
    for (struct entry *entry = run.first; entry < run.end; entry++) {
        buffer_append_text(&entry->tag, entry->tag.count ? "]" : "");
        size_t width = text_width(buffer_text(&entry->tag));
        if (width <= entry->name->width / 3 ||
            width + text_width(entry->name->text.items) <= entry->name->width)
            shorten(entry->name, buffer_text(&entry->tag), ellipsis);
        VECTOR_FREE(&entry->tag);
    }
}

static void tell_apart_by_numbers(struct run run, const char *ellipsis)
{
    sort_run(run, compare_names);
    for (size_t number = 1; run.first < run.end; number++) {
        char tail[24];
        snprintf(tail, sizeof tail, "#%zu", number);
        for (struct run same = take_equals(&run, compare_names); same.first < same.end;
             same.first++)
            shorten(same.first->name, tail, ellipsis);
    }
}

/* Returns whether any read alike. */
static bool mend_alike(struct run all, void (*mend)(struct run, const char *), const char *ellipsis)
{
    bool found = false;
    sort_run(all, compare_texts);
    while (all.first < all.end) {
        struct run alike = take_equals(&all, compare_texts);
        if (has_several_names(alike)) {
            mend(alike, ellipsis);
            found = true;
        }
    }
    return found;
}

void column_names_shorten(struct column_names *names, const char *ellipsis)
{
    VECTOR(struct entry) entries = {0};
    VECTOR_EACH (name, names) {
        if (!name->cell || !name->cell->set)
            continue;
        shorten(name, "", ellipsis);
        VECTOR_PUSH(&entries, (struct entry){name, name->cell->text});
    }
    if (!entries.count)
        return;
    struct run all = {entries.items, entries.items + entries.count};
    /* Cutting a name to make room may make it read as another. Numbering all leaves no doubt. */
    if (mend_alike(all, tell_apart_by_words, ellipsis) &&
        mend_alike(all, tell_apart_by_numbers, ellipsis) &&
        mend_alike(all, tell_apart_by_numbers, ellipsis))
        tell_apart_by_numbers(all, ellipsis);
    VECTOR_FREE(&entries);
}

struct column_names column_names_of(const struct table *table, size_t column, size_t row_count,
                                    size_t width, const char *ellipsis)
{
    struct column_names names = {0};
    for (size_t i = 0; table->columns[column].type == COLUMN_KERNEL && i < row_count; i++)
        VECTOR_PUSH(&names, (struct column_name){&table->rows.items[i]->cells[column], width});
    column_names_shorten(&names, ellipsis);
    return names;
}

void column_names_free(struct column_names *names)
{
    VECTOR_EACH (name, names)
        VECTOR_FREE(&name->text);
    VECTOR_FREE(names);
}
