#include "analysis/labels.h"

#include "base/hash.h"
#include "base/macros.h"

#include <ctype.h>
#include <string.h>

enum {
    MOST_NUMBERS = 32, /* the rest of a name is plain text */
    LEAST_HASH_LENGTH = 12,
    /* How many names that never repeat show a counter: if their numbers are close, and if not. */
    LEAST_DENSE_VALUES = 8,
    LEAST_SPARSE_VALUES = 64,
    MOST_LABELS = 1024, /* in a family, whatever its numbers mean */
};

static const char *const counter_words[] = {"step", "iter", "iteration", "epoch", "frame", NULL};
static const char *const size_words[] = {"size", "bs", NULL};
static const char *const part_words[] = {
    "layer", "layers", "block", "blocks", "expert", "experts", "stage", "head", NULL,
};

struct number {
    size_t begin, end;
};

static bool is_letter(char character)
{
    return isalpha((unsigned char)character);
}

/* A run of digits, or a whole hash or UUID. */
static size_t number_length(const struct name *name, size_t at)
{
    const char *text = name->text + at;
    size_t hash_length = (at && isalnum((unsigned char)text[-1])) || *text == '-'
                             ? 0
                             : strspn(text, "0123456789abcdef-");
    if (hash_length >= LEAST_HASH_LENGTH && strspn(text, "abcdef-") < hash_length)
        return hash_length;
    return strspn(text, "0123456789");
}

static uint32_t find_numbers(const struct name *name, struct number numbers[MOST_NUMBERS])
{
    uint32_t count = 0;
    for (size_t at = 0, length; at < name->length && count < MOST_NUMBERS; at += GREATER(length, 1))
        if ((length = number_length(name, at)))
            numbers[count++] = (struct number){at, at + length};
    return count;
}

/* The word may end a longer one in camel case, as in "ProfilerStep#7". */
static bool follows_word(const char *text, size_t at, const char *const *words)
{
    while (at && text[at - 1] && strchr(" _-.:=#[(", text[at - 1]))
        at--;
    for (; *words; words++) {
        size_t length = strlen(*words);
        const char *word = text + at - LESSER(length, at);
        if (length <= at && strncasecmp(word, *words, length) == 0 &&
            (word == text || !is_letter(word[-1]) || isupper((unsigned char)*word)))
            return true;
    }
    return false;
}

static void write_pattern(struct buffer *pattern, const struct name *name, uint32_t folded,
                          char placeholder)
{
    struct number numbers[MOST_NUMBERS];
    uint32_t count = find_numbers(name, numbers);
    size_t written = 0;
    pattern->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!(folded >> i & 1))
            continue;
        buffer_append(pattern, name->text + written, numbers[i].begin - written);
        buffer_append(pattern, &placeholder, 1);
        written = numbers[i].end;
    }
    buffer_append(pattern, name->text + written, name->length - written);
}

/* Keys have "0" for a folded number, which no plain text can be mistaken for. */
static struct dictionary_entry *enter_pattern(struct labels *labels, struct dictionary *dictionary,
                                              const struct name *name, uint32_t folded)
{
    write_pattern(&labels->scratch, name, folded, '0');
    return dictionary_enter(dictionary, buffer_text(&labels->scratch), labels->scratch.count);
}

static struct family *family_of(struct labels *labels, const struct name *name,
                                enum scope_kind kind)
{
    struct dictionary_entry *entry = enter_pattern(labels, &labels->family_by_pattern, name, ~0u);
    if (entry->value)
        return entry->value;
    struct family *family = entry->value = ARENA_NEW(&labels->arena, struct family);
    struct number numbers[MOST_NUMBERS];
    VECTOR_PUSH(&labels->families, family);
    family->index = (uint32_t)labels->families.count;
    family->number_count = labels->keep_numbers ? 0 : find_numbers(name, numbers);
    for (uint32_t i = 0; i < family->number_count; i++) {
        bool is_part =
            kind == SCOPE_MODULE || follows_word(name->text, numbers[i].begin, part_words);
        family->names_parts |= is_part;
        if (is_part || follows_word(name->text, numbers[i].begin, size_words))
            family->meaningful |= 1u << i;
        else if (follows_word(name->text, numbers[i].begin, counter_words))
            family->folded |= 1u << i;
    }
    return family;
}

static void show_pattern(struct labels *labels, struct label *label)
{
    write_pattern(&labels->scratch, label->name, label->family->folded, 'N');
    label->length = labels->scratch.count;
    label->text = arena_copy(&labels->arena, buffer_text(&labels->scratch), label->length);
}

void labels_show_patterns(struct labels *labels)
{
    VECTOR_EACH (label, &labels->unshown)
        if ((*label)->text == (*label)->name->text)
            show_pattern(labels, *label);
    labels->unshown.count = 0;
}

static struct label *enter_label(struct labels *labels, struct family *family,
                                 const struct name *name)
{
    struct dictionary_entry *entry =
        enter_pattern(labels, &labels->label_by_pattern, name, family->folded);
    struct label *label = entry->value ? label_current(entry->value) : NULL;
    if (label) {
        if (!label->has_several_names)
            VECTOR_PUSH(&labels->unshown, label);
        label->has_several_names = true;
        return label;
    }
    label = entry->value = ARENA_NEW(&labels->arena, struct label);
    *label = (struct label){++labels->count, family, name, name->text, name->length};
    VECTOR_PUSH(&family->labels, label);
    labels->crowded |= family->labels.count == MOST_LABELS + 1;
    return label;
}

struct label *labels_find(struct labels *labels, const struct name *name, enum scope_kind kind)
{
    struct label **known = VECTOR_AT(&labels->by_name, name->index);
    if (UNLIKELY(!*known))
        *known = enter_label(labels, family_of(labels, name, kind), name);
    return label_current(*known);
}

struct spread {
    size_t values;
    bool dense;
};

static struct spread spread_of(struct family *family, uint32_t position)
{
    struct map seen = {0};
    uint64_t least = UINT64_MAX, most = 0;
    VECTOR_EACH (label, &family->labels) {
        struct number numbers[MOST_NUMBERS];
        if (find_numbers((*label)->name, numbers) <= position)
            continue;
        const char *digits = (*label)->name->text + numbers[position].begin;
        uint64_t value = strtoull(digits, NULL, 10);
        least = LESSER(least, value);
        most = GREATER(most, value);
        map_put(&seen, hash_bytes(0, digits, numbers[position].end - numbers[position].begin),
                *label);
    }
    struct spread spread = {seen.count, most - least < 2 * seen.count};
    map_free(&seen);
    return spread;
}

/* The number that looks most like a counter, or -1. */
static int find_counter(struct family *family)
{
    size_t count = family->labels.count, repeating = 0;
    VECTOR_EACH (label, &family->labels)
        repeating += (*label)->repeats;
    bool crowded = count > MOST_LABELS;
    if (count < LEAST_DENSE_VALUES || (!crowded && repeating * 2 >= count))
        return -1;
    int best = -1;
    size_t most_values = crowded ? 1 : LEAST_DENSE_VALUES - 1;
    for (uint32_t i = 0; i < family->number_count; i++) {
        if ((family->folded | (crowded ? 0 : family->meaningful)) >> i & 1)
            continue;
        struct spread spread = spread_of(family, i);
        if (spread.values > most_values &&
            (crowded || spread.dense || spread.values >= LEAST_SPARSE_VALUES)) {
            most_values = spread.values;
            best = (int)i;
        }
    }
    return best;
}

static void fold_number(struct labels *labels, struct family *family, int position)
{
    struct map kept = {0};
    size_t count = 0;
    family->folded |= 1u << position;
    VECTOR_EACH (each, &family->labels) {
        struct label *label = *each;
        struct dictionary_entry *entry =
            enter_pattern(labels, &labels->label_by_pattern, label->name, family->folded);
        struct label *first = map_get(&kept, (uintptr_t)entry);
        if (first) {
            label->merged_into = first;
            first->repeats = true;
            show_pattern(labels, first);
            continue;
        }
        map_put(&kept, (uintptr_t)entry, label);
        entry->value = family->labels.items[count++] = label;
    }
    family->labels.count = count;
    map_free(&kept);
}

bool labels_review(struct labels *labels)
{
    bool merged = false;
    VECTOR_EACH (family, &labels->families)
        for (int position; (position = find_counter(*family)) >= 0; merged = true)
            fold_number(labels, *family, position);
    labels->crowded = false;
    return merged;
}

void labels_free(struct labels *labels)
{
    VECTOR_EACH (family, &labels->families)
        VECTOR_FREE(&(*family)->labels);
    VECTOR_FREE(&labels->families);
    VECTOR_FREE(&labels->by_name);
    VECTOR_FREE(&labels->unshown);
    VECTOR_FREE(&labels->scratch);
    dictionary_free(&labels->family_by_pattern);
    dictionary_free(&labels->label_by_pattern);
    arena_free(&labels->arena);
}
