#include "export/tree.h"

#include "analysis/host_time.h"

void tree_export(struct export_job *job, bool prefer_stacks,
                 void (*write)(const struct export_job *job, const struct call_tree *tree))
{
    struct analysis *analysis = job->analysis;
    if (job->by_host) {
        const struct host_time *time = analysis_require(analysis, &host_time_fold);
        while (analysis_next_batch(analysis) && export_goes_on(job))
            continue;
        analysis_finish(analysis);
        struct call_tree tree = {0};
        host_time_tree(time, true, &tree);
        write(job, &tree);
        call_tree_free(&tree);
        return;
    }
    const struct call_tree *scopes =
        job->by_stack ? NULL : analysis_require(analysis, &scope_tree_fold);
    const struct call_tree *stacks =
        job->by_scope ? NULL : analysis_require(analysis, &stack_tree_fold);
    bool has_scopes = false, has_stacks = false;
    for (struct event event; export_next(job, &event);) {
        has_scopes |= event.operation && event.operation->scope;
        has_stacks |= event.operation && event.operation->stack;
    }
    analysis_finish(analysis);
    bool by_stack = has_stacks && (prefer_stacks || !has_scopes);
    write(job, !scopes || (stacks && by_stack) ? stacks : scopes);
}

struct text tree_label(const struct call_node *node, struct buffer *scratch)
{
    scratch->count = 0;
    buffer_append(scratch, node->name, node->name_length);
    if (node->kind == NODE_FRAME)
        buffer_printf(scratch, " (%s:%u)", node->frame->file->text, node->frame->line);
    return text_of_buffer(scratch);
}
