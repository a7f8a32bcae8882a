#include "analysis/hints.h"

#include "base/macros.h"

#include <string.h>

/* Where servers wait between requests. */
static const struct {
    const char *file, *function;
} servers[] = {
    {"/socket.py", "accept"},
    {"/socketserver.py", "serve_forever"},
    {"/socketserver.py", "handle_request"},
    {"/http/server.py", "handle_one_request"},
    {"/uvicorn/server.py", "run"},
    {"/aiohttp/web.py", "run_app"},
    {"/vllm/v1/engine/core.py", "_process_input_queue"},
};

/* Libraries that only wait for their callers. */
static const char *const event_files[] = {"/selectors.py", "/asyncio/", "/uvloop/", "/zmq/", NULL};
static const char *const other_waiting_files[] = {
    "/socket.py", "/ssl.py", "/queue.py", "/threading.py", "/uvicorn/_compat.py", NULL};
/* These wait on a selector for a child process, and not for requests. */
static const char *const child_files[] = {"/subprocess.py", "/multiprocessing/", NULL};

static bool is_in(const struct frame *frame, const char *const *files)
{
    while (*files && !strstr(frame->file->text, *files))
        files++;
    return *files != NULL;
}

static bool awaits_requests(const struct frame *frame)
{
    const char *class_end = strrchr(frame->function->text, '.');
    const char *function = class_end ? class_end + 1 : frame->function->text;
    for (size_t i = 0; i < COUNT_OF(servers); i++)
        if (strcmp(function, servers[i].function) == 0 &&
            strstr(frame->file->text, servers[i].file))
            return true;
    return false;
}

enum hint hint_of_scope(const char *name)
{
    static const char loader[] = "enumerate(DataLoader)"; /* PyTorch's own scope */
    return strncmp(name, loader, strlen(loader)) == 0 ? HINT_DATA : HINT_NONE;
}

/* A loader's queue and a server's socket block in the same calls, so the callers decide. */
enum hint hint_of_stack(const struct stack *stack)
{
    bool awaits_events = false;
    for (; stack; stack = stack->parent) {
        if (awaits_requests(stack->frame))
            return HINT_REQUESTS;
        if (is_in(stack->frame, event_files))
            awaits_events = true;
        else if (!is_in(stack->frame, other_waiting_files))
            break;
    }
    awaits_events &= !stack || !is_in(stack->frame, child_files);
    for (; stack; stack = stack->parent)
        if (strstr(stack->frame->file->text, "/torch/utils/data/"))
            return HINT_DATA;
    return awaits_events ? HINT_EVENTS : HINT_NONE;
}
