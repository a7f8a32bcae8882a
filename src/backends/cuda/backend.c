/* The CUDA back end's life: its entry points, and its hooks for the runtime. */
#include "base/macros.h"
#include "buffers.h"
#include "counters/counters.h"
#include "devices.h"
#include "format/cuda_entry_points.h"
#include "runtime/tool_hooks.h"
#include "sharing.h"
#include "switching.h"
#include "variables.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long an exiting program is held for work that it left running. */
#define EXIT_PATIENCE_NS SECOND_NS
#define RECLAIM_PATIENCE_NS (100 * MILLISECOND_NS)

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic bool started, admits_guests;
static pid_t started_in;

static void describe_process(void)
{
    gtrt_property(GTRT_THIS_PROCESS, "cuda.library", "%s", cupti.path);
    gtrt_property(GTRT_THIS_PROCESS, "cuda.library_reason", "%s", cupti.reason);
    gtrt_property(GTRT_THIS_PROCESS, "cuda.version", "%s", cupti.version);
    gtrt_property(GTRT_THIS_PROCESS, "cuda.driver", "%d.%d", driver.version / 1000,
                  driver.version / 10 % 100);
    if (*cupti.passed_over)
        gtrt_note(NOTE_INFO, "CUDA is recorded with %s, as %s. Passed over: %s.", cupti.path,
                  cupti.reason, cupti.passed_over);
    const char *displaced = gtrt_setting(CUDA_DISPLACED_VARIABLE);
    if (displaced)
        gtrt_note(NOTE_WARNING,
                  "CUDA takes one injected tool, so %s was not loaded. Run it apart from gputape.",
                  displaced);
    if (!admits_guests)
        gtrt_note(NOTE_WARNING, "This system does not let CUPTI be shared, so a profiler inside "
                                "the program will see no kernels. Run it apart from gputape.");
}

static void set_recording(bool recording)
{
    pthread_mutex_lock(&lock);
    if (counters_update())
        sharing_add_callbacks(false);
    if (recording) {
        describe_process();
        switching_resume();
    } else {
        switching_pause();
    }
    pthread_mutex_unlock(&lock);
}

static void poll_work(void)
{
    static bool had_tools;
    pthread_mutex_lock(&lock);
    if (gtrt_has_tools() && !had_tools && gtrt_recording()) { /* they need further callbacks */
        had_tools = true;
        sharing_add_callbacks(true);
    }
    if (gtrt_recording() && counters_update())
        sharing_add_callbacks(true);
    switching_poll();
    pthread_mutex_unlock(&lock);
    buffers_poll();
}

static bool flush(int64_t deadline_ns)
{
    return buffers_flush(deadline_ns) && counters_flush(deadline_ns);
}

static void finish(void)
{
    if (!buffers_flush(gtrt_monotonic_ns() + EXIT_PATIENCE_NS))
        buffers_reclaim(gtrt_monotonic_ns() + EXIT_PATIENCE_NS);
    counters_finish();
}

static void finish_unless_forked(void)
{
    if (getpid() == started_in)
        finish();
}

/* Only this makes CUPTI name the kernels in flight, and it costs them their times. */
static void name_stalled_work(void)
{
    buffers_reclaim(gtrt_monotonic_ns() + RECLAIM_PATIENCE_NS);
}

static const struct gtrt_backend backend = {
    .api = API_CUDA,
    .poll = poll_work,
    .flush = flush,
    .set_recording = set_recording,
    .finish = finish,
    .stalled = name_stalled_work,
};

static bool is_loaded(const char *soname)
{
    void *handle = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    if (handle)
        dlclose(handle);
    return handle;
}

static const char *guess_holder(void)
{
    if (getenv("NSYS_PROFILING_SESSION_ID"))
        return "Nsight Systems";
    if (getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR"))
        return "Nsight Compute";
    if (is_loaded("libtorch_cpu.so"))
        return "a profiler in the program, most likely torch.profiler or Proton";
    return "another profiler or a debugger";
}

static bool take_cupti(void)
{
    char holder[128] = "";
    CUptiResult result = sharing_subscribe(holder, sizeof holder);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
        /* A client that gave no name is called "CUPTI for <not provided>". */
        bool named = *holder && !strchr(holder, '<');
        gtrt_note(NOTE_WARNING,
                  "CUDA is not recorded: CUPTI was taken first by %s. Start gputape before it, as "
                  "`gputape record` does, or run them apart.",
                  named ? holder : guess_holder());
        return false;
    }
    if (result == CUPTI_SUCCESS && (result = buffers_start()) != CUPTI_SUCCESS)
        sharing_unsubscribe();
    if (result != CUPTI_SUCCESS)
        gtrt_note(NOTE_WARNING, "CUDA is not recorded: %s fails with %s. " CUDA_LIBRARY_REMEDY,
                  cupti.path, cupti_result_text(result));
    return result == CUPTI_SUCCESS;
}

static bool load_cupti(void)
{
    if (!driver_load())
        return false;
    if (cupti_load(gtrt_setting(CUDA_LIBRARY_VARIABLE)))
        return true;
    gtrt_note(NOTE_WARNING, "CUDA is not recorded: no usable CUPTI was found%s%s. %s",
              *cupti.passed_over ? "; passed over " : "", cupti.passed_over, CUDA_LIBRARY_REMEDY);
    return false;
}

static void start(bool cuda_is_running)
{
    pthread_mutex_lock(&lock);
    bool starts = !started && gtrt_attached() && load_cupti() && take_cupti();
    if (starts) {
        started = true;
        started_in = getpid();
        if (cuda_is_running) { /* it may have made either already */
            switching_note_context();
            sharing_note_graph();
        }
        admits_guests = sharing_admit_guests();
        sharing_add_callbacks(false);
    }
    pthread_mutex_unlock(&lock);
    if (!starts)
        return;
    /* Outside our lock, which hooks take inside the runtime's. */
    gtrt_backend_register(&backend);
    pthread_mutex_lock(&lock);
    set_recording(gtrt_recording());
    pthread_mutex_unlock(&lock);
}

/* The driver calls this as it starts, if CUDA_INJECTION64_PATH names us. */
CUDA_EXPORT int InitializeInjection(void);

int InitializeInjection(void)
{
    /* If Proton has started us, CUDA's exit handlers are newer than ours, and would run first. */
    if (started)
        atexit(finish_unless_forked);
    start(false);
    return 1;
}

static bool driver_is_running(void)
{
    CUcontext context;
    pthread_mutex_lock(&lock);
    bool loaded = is_loaded("libcuda.so.1") && driver_load();
    pthread_mutex_unlock(&lock);
    return loaded && driver.cuCtxGetCurrent(&context) != CUDA_ERROR_NOT_INITIALIZED;
}

/* CUPTI is left alone until CUDA starts: the program may yet load its own, fork, or not use CUDA.
 */
void gputape_backend_attach(void)
{
    bool awaited = !driver_is_running();
    if (awaited)
        variables_await_driver();
    /* Another thread may have started it meanwhile. */
    if (driver_is_running())
        start(true);
    if (awaited || admits_guests)
        variables_lead_proton();
}

void *gputape_cuda_cupti_function(const char *name)
{
    start(driver_is_running());
    pthread_mutex_lock(&lock);
    bool loaded = load_cupti();
    pthread_mutex_unlock(&lock);
    return loaded ? dlsym(cupti.handle, name) : NULL;
}

void gputape_backend_name_queue(void *stream, const char *name)
{
    CUcontext context = NULL;
    if (!started || !name || driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS)
        return;
    uint32_t queue = queue_of_stream(context, stream, false);
    if (queue)
        gtrt_property(queue, "name", "%s", name);
}
