/* Turns a submission's marks into a tree of operations.
 *
 * Labels need not nest with passes, command buffers or submits. One that outlasts its pass or its
 * submit is cut there, and goes on as another zone when more work comes. One that ends inside a
 * pass that began within it reaches to that pass's end.
 *
 * Only innermost operations count as busy time, so all of a pass has to lie in some. */
#include "backends/vulkan/statistics.h"
#include "backends/vulkan/submission.h"
#include "base/macros.h"
#include "runtime/tool_hooks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Spans are referred to as parents are: by their position plus 1. */
struct tree {
    const uint64_t *stamps; /* NULL before the commands have run */
    struct label_stack labels;
    uint32_t label_spans[MOST_LABEL_DEPTH]; /* 0 until a label has something in it */
    bool label_began_here[MOST_LABEL_DEPTH];
    uint32_t root;            /* the submit, or its innermost queue label */
    uint32_t pass, pass_base; /* the open pass, and how many labels are outside it */
    uint32_t covered;         /* the stamp up to which the open pass has innermost operations */
    uint32_t counts_reported;
    struct work_record *known_works; /* or NULL */
    uint64_t too_deep;
    bool failed;
    struct tree_room room;
};

static uint32_t add_span(struct tree *tree, uint32_t parent, struct origin origin)
{
    uint32_t count = tree->room.spans.count;
    if (!ARRAY_RESERVE(&tree->room.spans, count + 1) ||
        !ARRAY_RESERVE(&tree->room.origins, count + 1)) {
        tree->failed = true;
        return 0;
    }
    tree->room.spans.items[count] = (struct span){
        .parent = parent, .traits = SPAN_STARTS_WITH_CHILDREN | SPAN_ENDS_WITH_CHILDREN};
    tree->room.origins.items[count] = origin;
    if (parent)
        tree->room.origins.items[parent - 1].child_count++;
    return ++tree->room.spans.count;
}

static void set_start(struct tree *tree, uint32_t span, uint32_t stamp)
{
    if (span && stamp != NO_STAMP && tree->stamps) {
        tree->room.spans.items[span - 1].start = tree->stamps[stamp];
        tree->room.spans.items[span - 1].traits &= ~(uint32_t)SPAN_STARTS_WITH_CHILDREN;
    }
}

static void set_end(struct tree *tree, uint32_t span, uint32_t stamp)
{
    if (span && stamp != NO_STAMP && tree->stamps) {
        tree->room.spans.items[span - 1].end = tree->stamps[stamp];
        tree->room.spans.items[span - 1].traits &= ~(uint32_t)SPAN_ENDS_WITH_CHILDREN;
    }
}

static uint32_t kept_depth(const struct tree *tree)
{
    return LESSER(tree->labels.depth, MOST_LABEL_DEPTH);
}

/* Gives each open label its span, and returns what the next span lies in. */
static uint32_t innermost(struct tree *tree)
{
    uint32_t parent = tree->pass ? tree->pass : tree->root;
    for (uint32_t level = tree->pass ? tree->pass_base : 0; level < kept_depth(tree); level++) {
        if (!tree->label_spans[level])
            tree->label_spans[level] =
                add_span(tree, parent, (struct origin){.name = tree->labels.names[level]});
        parent = tree->label_spans[level];
    }
    return parent;
}

static uint32_t add_marked(struct tree *tree, uint32_t parent, const struct mark *mark)
{
    uint32_t span = add_span(tree, parent, (struct origin){mark, mark->identity.name});
    set_start(tree, span, mark->start);
    set_end(tree, span, mark->end);
    return span;
}

enum edge { BEFORE_CHILD, AT_END };

/* Gives a zone to the commands of a pass since its last edge. Edges with none between share a
 * stamp. At its own end, a span with nothing in it needs no such zone. */
static void cover_rest(struct tree *tree, uint32_t stamp, enum edge edge)
{
    if (!tree->pass || stamp == NO_STAMP)
        return;
    uint32_t parent = tree->pass;
    for (uint32_t level = tree->pass_base; level < kept_depth(tree); level++)
        parent = tree->label_spans[level] ? tree->label_spans[level] : parent;
    if (tree->covered != NO_STAMP && tree->covered != stamp &&
        (edge == BEFORE_CHILD || tree->room.origins.items[parent - 1].child_count)) {
        uint32_t span = add_span(tree, parent, (struct origin){.name = GTRT_NAME("(the rest)")});
        set_start(tree, span, tree->covered);
        set_end(tree, span, stamp);
    }
    tree->covered = stamp;
}

static void cut_labels(struct tree *tree, uint32_t from_level, uint32_t stamp)
{
    for (uint32_t level = from_level; level < kept_depth(tree); level++) {
        set_end(tree, tree->label_spans[level], stamp);
        tree->label_began_here[level] &= !tree->label_spans[level];
        tree->label_spans[level] = 0;
    }
}

static void begin_label(struct tree *tree, const struct mark *mark)
{
    if (tree->labels.depth < MOST_LABEL_DEPTH)
        cover_rest(tree, mark->start, BEFORE_CHILD);
    uint32_t level = tree->labels.depth++;
    if (level >= MOST_LABEL_DEPTH) {
        tree->too_deep++;
        return;
    }
    tree->labels.names[level] = mark->identity.name;
    tree->label_spans[level] = 0;
    tree->label_began_here[level] = true;
    if (mark->start != NO_STAMP)
        set_start(tree, innermost(tree), mark->start);
}

static void end_label(struct tree *tree, const struct mark *mark)
{
    if (!tree->labels.depth)
        return;
    uint32_t level = tree->labels.depth - 1;
    if (level < MOST_LABEL_DEPTH && level >= tree->pass_base && tree->label_spans[level])
        cover_rest(tree, mark->end, AT_END);
    if (--tree->labels.depth >= MOST_LABEL_DEPTH)
        return;
    uint32_t span = tree->label_spans[level];
    if (tree->pass && level < tree->pass_base)
        tree->pass_base = level;
    else
        set_end(tree, span, mark->end);
    if (span)
        tree->room.origins.items[span - 1].is_whole = tree->label_began_here[level];
}

static void add_counts(struct tree *tree, uint32_t span, enum query_kind kind, uint32_t place)
{
    __typeof__(tree->room.counts) *all = &tree->room.counts;
    if (!span || !tree->stamps || place == NO_STAMP)
        return;
    if (!all->count || all->items[all->count - 1].span != span) {
        tree->failed |= !ARRAY_RESERVE(all, all->count + 1);
        if (tree->failed)
            return;
        all->items[all->count++] = (struct span_counts){span, kind};
    }
    for (uint32_t i = 0; i < query_values(kind); i++)
        all->items[all->count - 1].values[i] += tree->stamps[place + i];
}

static void report_counts(void *context, uint32_t position)
{
    struct tree *tree = context;
    if (tree->counts_reported == tree->room.counts.count)
        return;
    const struct span_counts *counts = &tree->room.counts.items[tree->counts_reported];
    if (counts->span != position + 1)
        return;
    tree->counts_reported++;
    if (!tree->room.origins.items[position].is_uncounted)
        statistics_report(counts->kind, counts->values);
}

static void add_mark(struct tree *tree, const struct mark *mark)
{
    switch (mark->type) {
    case MARK_SUBMIT:
        cut_labels(tree, 0, NO_STAMP);
        tree->pass = 0;
        tree->root = add_marked(tree, 0, mark);
        break;
    case MARK_QUEUE_LABEL:
        tree->root = add_marked(tree, tree->root, mark);
        break;
    case MARK_WORK:
        cover_rest(tree, mark->start, BEFORE_CHILD);
        tree->covered = mark->end;
        add_counts(tree, add_marked(tree, innermost(tree), mark), QUERY_COMPUTE, mark->counts);
        break;
    case MARK_SUBPASS:
        add_counts(tree, tree->pass, QUERY_GRAPHICS, mark->counts);
        if (tree->pass && mark->counts == NO_STAMP)
            tree->room.origins.items[tree->pass - 1].is_uncounted = true;
        break;
    case MARK_PASS_BEGIN:
        tree->pass = add_marked(tree, innermost(tree), mark);
        tree->pass_base = kept_depth(tree);
        tree->covered = mark->start;
        break;
    case MARK_PASS_END:
        cover_rest(tree, mark->end, AT_END);
        if (tree->pass)
            cut_labels(tree, tree->pass_base, mark->end);
        set_end(tree, tree->pass, mark->end);
        tree->pass = 0;
        break;
    case MARK_LABEL_BEGIN:
        begin_label(tree, mark);
        break;
    case MARK_LABEL_END:
        end_label(tree, mark);
        break;
    }
}

static uint32_t name_of(const struct tree *tree, uint32_t position)
{
    const struct mark *mark = tree->room.origins.items[position].mark;
    uint32_t parent = tree->room.spans.items[position].parent;
    const struct origin *label = parent ? &tree->room.origins.items[parent - 1] : NULL;
    if (!mark->identity.is_named && label && label->is_whole && label->child_count == 1)
        return label->name;
    if (mark->identity.name || mark->kind != OPERATION_PASS)
        return mark->identity.name;
    char text[64];
    snprintf(text, sizeof text, "render pass %ux%u", mark->grid[0], mark->grid[1]);
    return gtrt_name(text);
}

/* Frames repeat, and comparing is quicker than defining. */
static uint32_t id_of_work(const struct tree *tree, struct work_record *work)
{
    if (!tree->known_works)
        return gtrt_define(&work->header);
    struct work_record *known =
        &tree->known_works[(work->name * 7 + work->kind + work->grid_x * 31) % KNOWN_WORKS];
    size_t from = offsetof(struct work_record, kind),
           to = offsetof(struct work_record, destination) + sizeof work->destination;
    if (!known->id || memcmp((char *)known + from, (char *)work + from, to - from) != 0) {
        work->id = gtrt_define(&work->header);
        *known = *work;
    }
    return known->id;
}

/* Such a name is the entry point's, and a hash. */
static void note_unnamed_shader(void)
{
    static atomic_bool is_noted;
    if (!is_noted && !atomic_exchange(&is_noted, true))
        gtrt_note(NOTE_INFO,
                  "A shader with no name is called by its entry point and a hash. "
                  "'gputape record --shaders FOLDER' writes out its SPIR-V under that name.");
}

static void define_work(struct tree *tree, uint32_t position)
{
    struct span *span = &tree->room.spans.items[position];
    const struct origin *origin = &tree->room.origins.items[position];
    const struct mark *mark = origin->mark;
    struct work_record work = {RECORD_HEADER(work), .kind = OPERATION_ZONE, .name = origin->name};
    if (mark) {
        work.kind = mark->kind;
        work.name = name_of(tree, position);
        work.code = mark->identity.code;
        work.source = mark->source;
        work.destination = mark->destination;
        span->bytes = mark->bytes;
        span->stack = mark->stack;
        if (work.code && !mark->identity.is_named && work.name == mark->identity.name)
            note_unnamed_shader();
    }
    if (mark && mark->kind == OPERATION_KERNEL) {
        work.grid_x = mark->grid[0];
        work.grid_y = mark->grid[1];
        work.grid_z = mark->grid[2];
        work.block_x = mark->identity.block[0];
        work.block_y = mark->identity.block[1];
        work.block_z = mark->identity.block[2];
    }
    span->work = id_of_work(tree, &work);
    /* A draw can finish in the same tick as the one before it, and so can a label around draws. An
     * empty submit does nothing. */
    if (work.kind == OPERATION_DRAW || work.kind == OPERATION_ZONE ||
        (work.kind == OPERATION_SUBMIT && !origin->child_count))
        span->traits |= SPAN_MAY_BE_INSTANT;
}

/* A label is where the first work in it is, which spares taking a stack for it. With none in it,
 * it is where its parent is. */
static void place_labels(struct tree *tree)
{
    struct span *spans = tree->room.spans.items;
    for (uint32_t position = tree->room.spans.count; position--;) {
        uint32_t parent = spans[position].parent;
        if (parent && spans[position].stack && !tree->room.origins.items[parent - 1].mark)
            spans[parent - 1].stack = spans[position].stack;
    }
    for (uint32_t position = 0; position < tree->room.spans.count; position++)
        if (spans[position].parent && !spans[position].stack)
            spans[position].stack = spans[spans[position].parent - 1].stack;
}

static struct tree tree_of(const struct submission *submission, struct tree_room room,
                           struct work_record *known_works)
{
    struct tree tree = {.stamps = submission->stamps.count ? submission->stamps.items : NULL,
                        .labels = submission->labels,
                        .known_works = known_works,
                        .room = room};
    tree.room.spans.count = tree.room.counts.count = 0;
    for (uint32_t i = 0; i < submission->marks.count && !tree.failed; i++)
        add_mark(&tree, &submission->marks.items[i]);
    if (tree.failed)
        tree.room.spans.count = 0;
    for (uint32_t position = 0; position < tree.room.spans.count; position++)
        define_work(&tree, position);
    place_labels(&tree);
    return tree;
}

void tree_room_free(struct tree_room *room)
{
    free(room->spans.items);
    free(room->origins.items);
    free(room->counts.items);
}

void labels_follow(struct label_stack *labels, const struct command_buffer *buffer)
{
    for (uint32_t i = 0; i < buffer->marks.count; i++) {
        const struct mark *mark = &buffer->marks.items[i];
        if (mark->type == MARK_LABEL_BEGIN && labels->depth++ < MOST_LABEL_DEPTH)
            labels->names[labels->depth - 1] = mark->identity.name;
        else if (mark->type == MARK_LABEL_END && labels->depth)
            labels->depth--;
    }
}

void submission_announce(const struct queue *queue, const struct submission *submission)
{
    struct tree tree = tree_of(submission, (struct tree_room){0}, NULL);
    for (uint32_t position = 0; position < tree.room.spans.count; position++) {
        const struct mark *mark = tree.room.origins.items[position].mark;
        if (mark && mark->kind == OPERATION_KERNEL)
            gtrt_tools_enqueue(&(struct gtrt_dispatch){tree.room.spans.items[position].work,
                                                       queue->id, .part = position + 1});
    }
    tree_room_free(&tree.room);
}

void submission_report_pending(const struct queue *queue, const struct submission *submission)
{
    struct tree tree = tree_of(submission, (struct tree_room){0}, NULL);
    uint32_t position = 0;
    while (position + 1 < tree.room.spans.count &&
           tree.room.origins.items[position].child_count == 1)
        position++;
    if (tree.room.spans.count)
        gtrt_report(RECORD(pending, .work = tree.room.spans.items[position].work,
                           .launch = submission->launch, .queue = queue->id));
    tree_room_free(&tree.room);
}

void submission_report(struct queue *queue, const struct submission *submission)
{
    struct tree tree = tree_of(submission, queue->tree_room, queue->known_works);
    queue->tree_room = tree.room;
    struct batch batch = {
        .launch = submission->launch,
        .launched = submission->launched,
        .begun_ns = submission->submitted_ns,
        .submitted_ns = submission->submitted_ns,
        .finished_ns = submission->finished_ns,
        .span_count = tree.room.spans.count,
        .spans = tree.room.spans.items,
        .annotate = tree.room.counts.count ? report_counts : NULL,
        .context = &tree,
    };
    if (batch.span_count)
        gtrt_batch_report(&batch, &queue->track, queue->family->clock);
    if (tree.too_deep)
        gtrt_lose("labels nested more than 64 deep", tree.too_deep);
    if (tree.failed)
        gtrt_lose("Vulkan submits that could not be timed", 1);
}
