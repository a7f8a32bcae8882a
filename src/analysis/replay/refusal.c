#include "analysis/replay/refusal.h"

#include "base/spelling.h"
#include "print/short_name.h"

#include <ctype.h>

enum { MOST_CANDIDATES = 4, NAME_WIDTH = 60, LONGEST_SEARCHED = 512 };

/* The few that are nearest, nearest first. */
struct candidates {
    struct candidate {
        char *text;
        double distance;
    } items[MOST_CANDIDATES];
    size_t count;
};

static bool would_take(const struct candidates *candidates, double distance)
{
    return candidates->count < MOST_CANDIDATES ||
           distance < candidates->items[MOST_CANDIDATES - 1].distance;
}

static void consider(struct candidates *candidates, const char *text, double distance)
{
    struct candidate *items = candidates->items;
    for (size_t i = 0; i < candidates->count; i++)
        if (strcmp(items[i].text, text) == 0)
            return;
    if (!*text || !would_take(candidates, distance))
        return;
    if (candidates->count == MOST_CANDIDATES)
        free(items[--candidates->count].text);
    size_t at = candidates->count++;
    for (; at && items[at - 1].distance > distance; at--)
        items[at] = items[at - 1];
    items[at] = (struct candidate){text_copy(text), distance};
}

/* The edits that turn what was typed into some part of a name, ignoring case. */
static double distance_within(const char *typed, const char *name)
{
    size_t column[SPELLING_MAX_LENGTH + 1], length = strnlen(typed, SPELLING_MAX_LENGTH);
    size_t least = length, name_length = strnlen(name, LONGEST_SEARCHED);
    for (size_t i = 0; i <= length; i++)
        column[i] = i;
    for (size_t at = 0; at < name_length; at++) {
        for (size_t i = 1, diagonal = 0; i <= length; i++) {
            size_t replaced = diagonal + (tolower((unsigned char)typed[i - 1]) !=
                                          tolower((unsigned char)name[at]));
            size_t shifted = LESSER(column[i - 1], column[i]) + 1;
            diagonal = column[i];
            column[i] = LESSER(replaced, shifted);
        }
        least = LESSER(least, column[length]);
    }
    return (double)least + (double)name_length / (LONGEST_SEARCHED + 1);
}

static void consider_name(struct candidates *candidates, const char *typed, const struct name *name)
{
    double distance = distance_within(typed, name->text);
    struct buffer text = {0};
    if (!would_take(candidates, distance))
        return;
    short_name_append(&text, name->text, name->length, NAME_WIDTH);
    consider(candidates, buffer_text(&text), distance);
    VECTOR_FREE(&text);
}

static void consider_line(struct candidates *candidates, const struct change *change,
                          const struct frame *frame)
{
    if (!frame || !frame->line)
        return;
    struct buffer text = {0};
    short_path_append(&text, frame->file->text, frame->file->length, 0, NAME_WIDTH);
    const char *slash = strrchr(change->text, '/');
    double lines = abs((int)(frame->line - change->line));
    double distance =
        (double)(size_t)distance_within(slash ? slash + 1 : change->text, buffer_text(&text));
    buffer_printf(&text, ":%u", frame->line);
    consider(candidates, buffer_text(&text), distance + lines / (lines + 1000));
    VECTOR_FREE(&text);
}

/* `lack` is what is wrong, and `otherwise` what is said with no candidate. Gives false. */
static bool refuse(struct candidates *candidates, const struct change *change, const char *lack,
                   const char *otherwise, struct error *error)
{
    struct buffer text = {0};
    buffer_printf(&text, "--%s: %s '%s", change_option(change->kind), lack, change->text);
    if (change->line)
        buffer_printf(&text, ":%u", change->line);
    buffer_printf(&text, "'; %s", candidates->count ? "the nearest: " : otherwise);
    for (size_t i = 0; i < candidates->count; i++)
        buffer_printf(&text, "%s%s", i ? ", " : "", candidates->items[i].text);
    error_set(error, "%s", buffer_text(&text));
    VECTOR_FREE(&text);
    return false;
}

static bool names_work(const struct change *change, const struct timeline *timeline,
                       struct candidates *candidates)
{
    uint32_t count = timeline_count(timeline, FIELD_WORK);
    for (uint32_t i = 1; i <= count; i++)
        if (change_names_work(change, timeline_work(timeline, i)))
            return true;
    for (uint32_t i = 1; i <= count; i++)
        consider_name(candidates, change->text, timeline_work(timeline, i)->name);
    return false;
}

static bool names_scope(const struct change *change, const struct predictor *predictor,
                        struct candidates *candidates)
{
    for (uint32_t i = 1; !change->line && i < predictor->draw.verdicts_by_name.count; i++) {
        const struct name *name = timeline_name(predictor->analysis->timeline, i);
        if (!predictor->draw.verdicts_by_name.items[i])
            continue;
        if (change_names_scope(change, name->text))
            return true;
        consider_name(candidates, change->text, name);
    }
    return false;
}

static bool names_wait(const struct change *change, const struct predictor *predictor,
                       struct candidates *candidates)
{
    for (uint32_t i = 1; i < predictor->draw.waits_by_stack.count; i++) {
        const struct stack *stack = timeline_stack(predictor->analysis->timeline, i);
        if (!predictor->draw.waits_by_stack.items[i])
            continue;
        if (change_names_stack(change, stack))
            return true;
        consider_line(candidates, change, own_code_frame(predictor->own_code, stack));
        consider_line(candidates, change, own_code_inner(predictor->own_code, stack));
    }
    struct candidates scopes = {0};
    bool is_scope = names_scope(change, predictor, &scopes);
    for (size_t i = 0; i < scopes.count; i++)
        free(scopes.items[i].text);
    return is_scope;
}

static bool names_code(const struct change *change, const struct predictor *predictor,
                       struct candidates *candidates)
{
    const struct timeline *timeline = predictor->analysis->timeline;
    uint32_t count = timeline_count(timeline, FIELD_FRAME);
    for (uint32_t i = 1; i <= count; i++)
        if (change_names_frame(change, timeline_frame(timeline, i)))
            return true;
    for (uint32_t i = 1; i <= count; i++) {
        if (change->line)
            consider_line(candidates, change, timeline_frame(timeline, i));
        else
            consider_name(candidates, change->text, timeline_frame(timeline, i)->function);
    }
    return names_scope(change, predictor, candidates);
}

static bool names_rank(const struct change *change, const struct timeline *timeline,
                       struct candidates *candidates)
{
    for (uint32_t i = 1; i <= timeline_count(timeline, FIELD_PROCESS); i++) {
        int32_t rank = timeline_process(timeline, i)->rank;
        char number[16];
        if (rank == change->rank)
            return true;
        snprintf(number, sizeof number, "%d", rank);
        if (rank >= 0)
            consider(candidates, number, abs(rank - change->rank));
    }
    return false;
}

static bool communicates(const struct predictor *predictor)
{
    VECTOR_EACH (stretch, &predictor->draw.kept)
        if ((*stretch)->communication.count)
            return true;
    return false;
}

static bool check(const struct change *change, const struct predictor *predictor,
                  struct candidates *candidates, struct error *error)
{
    const struct timeline *timeline = predictor->analysis->timeline;
    switch (change->kind) {
    case CHANGE_FASTER:
    case CHANGE_FUSE:
        return names_work(change, timeline, candidates) ||
               refuse(candidates, change, "no operation matches", "the tape has none", error);
    case CHANGE_NO_WAIT:
        return names_wait(change, predictor, candidates) ||
               refuse(candidates, change, "nothing waits at", "no wait in the tape has a line",
                      error);
    case CHANGE_REMOVE:
    case CHANGE_OVERLAP:
        return names_code(change, predictor, candidates) ||
               refuse(candidates, change, "no call, sample or scope was seen in",
                      "the tape has no stacks", error);
    case CHANGE_PUNCTUAL:
        return names_rank(change, timeline, candidates) ||
               refuse(candidates, change, "there is no rank", "no process has a rank", error);
    case CHANGE_OVERLAP_COMMUNICATION:
        return communicates(predictor) ||
               error_set(error, "--%s: no collective or message was found",
                         change_option(change->kind));
    default:
        return true;
    }
}

bool change_check(const struct change *change, const struct predictor *predictor,
                  struct error *error)
{
    struct candidates candidates = {0};
    bool is_sound = check(change, predictor, &candidates, error);
    for (size_t i = 0; i < candidates.count; i++)
        free(candidates.items[i].text);
    return is_sound;
}
