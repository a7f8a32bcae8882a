#include "analysis/frameworks.h"

#include <string.h>

struct known {
    const char *module, *functions;
    enum phase phase;
    enum role role;
};

static const struct known known[] = {
#define KNOWN(module, functions, phase, role) {module, functions, PHASE_##phase, ROLE_##role},
#include "analysis/frameworks.def"
};

static const struct known unknown;

/* By how their names start. */
static const struct {
    const char *start;
    enum phase phase;
} known_scopes[] = {
    {"enumerate(DataLoader)", PHASE_DATA},
    {"autograd::engine::evaluate_function", PHASE_BACKWARD},
    {"Optimizer.step#", PHASE_OPTIMIZER},
    {"Optimizer.zero_grad#", PHASE_OPTIMIZER},
    {"DistributedDataParallel.forward", PHASE_FORWARD},
    {"FullyShardedDataParallel.forward", PHASE_FORWARD},
    {"NCCL:ncclCommInit", PHASE_STARTUP},
    {"NCCL:nccl", PHASE_COMMUNICATION},
    {"nccl:", PHASE_COMMUNICATION},
    {"compile jit(", PHASE_COMPILATION},
};

/* By a part of their names. The first that fits counts. */
static const struct {
    const char *part;
    enum kernel_sort sort;
} known_kernels[] = {
    {"mul_mat_vec", KERNEL_PRODUCT_OF_TOKEN}, /* ggml */
    {"kernel_mul_mv", KERNEL_PRODUCT_OF_TOKEN},
    {"mul_mat_q<", KERNEL_PRODUCT_OF_PROMPT},
    {"kernel_mul_mm", KERNEL_PRODUCT_OF_PROMPT},
    {"flash_fwd", KERNEL_ATTENTION},
    {"flash_attn", KERNEL_ATTENTION},
    {"flash::", KERNEL_ATTENTION},
    {"fmha", KERNEL_ATTENTION},
    {"attn_fwd", KERNEL_ATTENTION},
    {"_sdpa_", KERNEL_ATTENTION},
    {"paged_attention", KERNEL_ATTENTION},
    {"unified_attention", KERNEL_ATTENTION},
    {"flashinfer::Batch", KERNEL_ATTENTION},
    {"nvjet_", KERNEL_PRODUCT},
    {"xmma_", KERNEL_PRODUCT},
    {"cutlass", KERNEL_PRODUCT},
    {"sgemm_", KERNEL_PRODUCT},
    {"16gemm_", KERNEL_PRODUCT},
    {"gemvx::", KERNEL_PRODUCT},
    {"cudnn", KERNEL_PRODUCT},
    {"Cijk_", KERNEL_PRODUCT},
    {"miopen", KERNEL_PRODUCT},
};

#define CODE (PHASE_BIT(PHASE_COMPILATION) | PHASE_BIT(PHASE_IMPORT))
#define TOKENS (PHASE_BIT(PHASE_PREFILL) | PHASE_BIT(PHASE_DECODE))
#define ANY (~PHASE_BIT(PHASE_OTHER))

/* A phase keeps the time of all that it calls, but for the phases that it yields to. */
static const struct {
    const char *name;
    uint32_t yields_to;
} phases[PHASE_COUNT] = {
    [PHASE_OTHER] = {"other", ANY},
    [PHASE_STARTUP] = {"startup", CODE},
    [PHASE_IMPORT] = {"import", PHASE_BIT(PHASE_COMPILATION)},
    [PHASE_COMPILATION] = {"compilation", 0},
    [PHASE_DATA] = {"data", CODE},
    [PHASE_FORWARD] = {"forward", CODE | PHASE_BIT(PHASE_BACKWARD) | PHASE_BIT(PHASE_GENERATION) |
                                      PHASE_BIT(PHASE_OPTIMIZER) | PHASE_BIT(PHASE_LOGGING)},
    [PHASE_BACKWARD] = {"backward", CODE},
    /* It may be given the whole step, as a closure. */
    [PHASE_OPTIMIZER] = {"optimizer", CODE | PHASE_BIT(PHASE_FORWARD) | PHASE_BIT(PHASE_BACKWARD)},
    [PHASE_EVALUATION] = {"evaluation", CODE | PHASE_BIT(PHASE_CHECKPOINT)},
    [PHASE_CHECKPOINT] = {"checkpoint", CODE},
    [PHASE_GENERATION] = {"generation", CODE | TOKENS},
    [PHASE_PREFILL] = {"prefill", CODE},
    [PHASE_DECODE] = {"decode", CODE},
    [PHASE_LOGGING] = {"logging", CODE},
    [PHASE_COMMUNICATION] = {"communication", CODE},
    [PHASE_NO_REQUESTS] = {"no_requests", ANY},
    [PHASE_SHUTDOWN] = {"shutdown", ANY},
    [PHASE_NOT_RECORDED] = {"not_recorded", ANY},
};

struct interpreter {
    struct frameworks frameworks;
    const struct timeline *timeline;
    VECTOR(const struct known *) by_frame;
};

const char *phase_name(enum phase phase)
{
    return phases[phase].name;
}

const char *phase_phrase(enum phase phase)
{
    static const char *const phrases[PHASE_COUNT] = {
        [PHASE_OTHER] = "the program's other work",
        [PHASE_STARTUP] = "starting up",
        [PHASE_IMPORT] = "importing modules",
        [PHASE_COMPILATION] = "compiling",
        [PHASE_DATA] = "loading data",
        [PHASE_FORWARD] = "forward passes",
        [PHASE_BACKWARD] = "backward passes",
        [PHASE_OPTIMIZER] = "the optimiser",
        [PHASE_EVALUATION] = "evaluating",
        [PHASE_CHECKPOINT] = "saving checkpoints",
        [PHASE_GENERATION] = "generating tokens",
        [PHASE_PREFILL] = "reading prompts (prefill)",
        [PHASE_DECODE] = "making tokens (decode)",
        [PHASE_LOGGING] = "logging",
        [PHASE_COMMUNICATION] = "communicating",
        [PHASE_NO_REQUESTS] = "waiting for requests",
        [PHASE_SHUTDOWN] = "after the last GPU work",
        [PHASE_NOT_RECORDED] = "not recorded",
    };
    return phrases[phase];
}

enum phase phase_within(enum phase outer, enum phase inner)
{
    return phases[outer].yields_to & PHASE_BIT(inner) ? inner : outer;
}

bool scope_name_is_fused(const char *name)
{
    return strncmp(name, "jit(", 4) == 0; /* JAX's */
}

bool scope_name_is_step(const char *name)
{
    static const char step[] = "ProfilerStep#"; /* torch.profiler's */
    return strncmp(name, step, strlen(step)) == 0;
}

enum kernel_sort kernel_sort_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(known_kernels); i++)
        if (strstr(name, known_kernels[i].part))
            return known_kernels[i].sort;
    return KERNEL_UNKNOWN;
}

enum phase phase_of_scope_name(const char *name)
{
    /* vLLM counts the requests whose prompts are in a batch: execute_context_2(90)_generation_...
     */
    const char *prompts = strncmp(name, "execute_", 8) == 0 ? strstr(name, "_context_") : NULL;
    if (prompts && strstr(prompts, ")_generation_"))
        return strncmp(prompts, "_context_0(", 11) == 0 ? PHASE_DECODE : PHASE_PREFILL;
    for (size_t i = 0; i < COUNT_OF(known_scopes); i++)
        if (*name == *known_scopes[i].start &&
            strncmp(name, known_scopes[i].start, strlen(known_scopes[i].start)) == 0)
            return known_scopes[i].phase;
    return PHASE_OTHER;
}

/* Whether a path's first `length` bytes are a folder such as /usr/lib/python3.12/. Other profilers
 * leave that folder out. */
static bool is_pythons_folder(const char *path, size_t length)
{
    const char *name = length ? memrchr(path, '/', length - 1) : NULL;
    return !length || (name && strncmp(name, "/python3", 8) == 0);
}

static bool is_in_module(const char *path, const char *module)
{
    bool is_pythons = *module == '@';
    module += is_pythons ? 2 : 0;
    size_t length = strlen(module);
    for (const char *at = path; (at = strstr(at, module)); at++)
        if ((at == path || at[-1] == '/') && (module[length - 1] == '/' || !at[length]) &&
            (!is_pythons || is_pythons_folder(path, (size_t)(at - path))))
            return true;
    return false;
}

static bool is_among(const char *function, const char *functions)
{
    size_t length = strlen(function);
    for (const char *at = functions; length && (at = strstr(at, function)); at++)
        if ((at == functions || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return *functions == '*';
}

static const struct known *look_up(const char *path, const char *function, enum language language)
{
    const char *class_end = strrchr(function, '.');
    function = class_end ? class_end + 1 : function;
    for (const struct known *row = known; row < known + COUNT_OF(known); row++)
        if (is_among(function, row->functions) &&
            (*row->module ? is_in_module(path, row->module) : language == LANGUAGE_NATIVE))
            return row;
    return &unknown;
}

enum role role_of_function(const char *path, const char *function, enum language language)
{
    return look_up(path, function, language)->role;
}

static enum role role_of(const struct interpreter *interpreter, const struct stack *stack)
{
    return stack ? interpreter->by_frame.items[stack->frame->index]->role : ROLE_NONE;
}

/* A loader's queue and a server's socket block in the same calls, so the callers decide. */
static void interpret_wait(const struct interpreter *interpreter, const struct stack *stack,
                           struct meaning *meaning)
{
    bool awaits_events = false;
    enum role role;
    for (; (role = role_of(interpreter, stack)) == ROLE_WAIT || role == ROLE_EVENTS ||
           role == ROLE_INBOX;
         stack = stack->parent)
        awaits_events |= role == ROLE_EVENTS;
    if (role == ROLE_SERVER && meaning->phase == PHASE_OTHER) {
        meaning->phase = PHASE_NO_REQUESTS;
        meaning->entry = stack;
    }
    meaning->awaits_events = awaits_events && role != ROLE_CHILD && meaning->phase == PHASE_OTHER;
}

/* Its parent has a lower index, and so has been interpreted. */
static struct meaning interpret(const struct interpreter *interpreter, const struct stack *stack)
{
    const struct known *row = interpreter->by_frame.items[stack->frame->index];
    struct meaning meaning = *meaning_of(&interpreter->frameworks, stack->parent);
    if (meaning.phase == PHASE_NO_REQUESTS && row->role != ROLE_WAIT && row->role != ROLE_EVENTS)
        meaning = (struct meaning){0};
    if (phase_within(meaning.phase, row->phase) != meaning.phase) {
        meaning.phase = (uint8_t)row->phase;
        meaning.entry = stack;
    }
    meaning.phases |= PHASE_BIT(row->phase);
    meaning.roles |= ROLE_BIT(row->role);
    meaning.role = (uint8_t)row->role;
    meaning.updates =
        meaning.phase == PHASE_OPTIMIZER && (meaning.updates || row->role == ROLE_UPDATE);
    interpret_wait(interpreter, stack, &meaning);
    return meaning;
}

static void interpret_what_is_new(void *state)
{
    struct interpreter *interpreter = state;
    const struct timeline *timeline = interpreter->timeline;
    for (uint32_t i = (uint32_t)interpreter->by_frame.count;
         i <= timeline_count(timeline, FIELD_FRAME); i++) {
        const struct frame *frame = timeline_frame(timeline, i);
        VECTOR_PUSH(&interpreter->by_frame,
                    look_up(frame->path->text, frame->function->text, frame->language));
    }
    for (uint32_t i = (uint32_t)interpreter->frameworks.by_stack.count;
         i <= timeline_count(timeline, FIELD_STACK); i++) {
        struct meaning meaning = interpret(interpreter, timeline_stack(timeline, i));
        VECTOR_PUSH(&interpreter->frameworks.by_stack, meaning);
    }
}

static void open_interpreter(void *state, struct analysis *analysis)
{
    struct interpreter *interpreter = state;
    interpreter->timeline = analysis->timeline;
    VECTOR_PUSH(&interpreter->by_frame, &unknown);
    VECTOR_PUSH(&interpreter->frameworks.by_stack, (struct meaning){0});
}

static void close_interpreter(void *state)
{
    struct interpreter *interpreter = state;
    VECTOR_FREE(&interpreter->frameworks.by_stack);
    VECTOR_FREE(&interpreter->by_frame);
}

const struct fold frameworks_fold = {
    .size = sizeof(struct interpreter),
    .open = open_interpreter,
    .pause = interpret_what_is_new,
    .takes_parts = true,
    .close = close_interpreter,
};
