/* What the CUDA back end offers to gputape's other parts. It needs none of NVIDIA's headers. */
#ifndef GPUTAPE_FORMAT_CUDA_ENTRY_POINTS_H
#define GPUTAPE_FORMAT_CUDA_ENTRY_POINTS_H

#include <stdbool.h>

#define CUDA_EXPORT __attribute__((visibility("default")))

#define CUDA_BACKEND_FILE "libgputape-cuda.so"
#define CUDA_INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
#define CUDA_LIBRARY_VARIABLE "GPUTAPE_CUDA_LIBRARY"
#define CUDA_GRAPHS_VARIABLE "GPUTAPE_GRAPHS"
#define CUDA_LIGHT_VARIABLE "GPUTAPE_LIGHT"
/* The share of the run that --light may spend on timing, in millionths. */
#define CUDA_BUDGET_VARIABLE "GPUTAPE_LIGHT_MILLIONTHS"
#define CUDA_DEFAULT_BUDGET 5000
/* The tool that CUDA_INJECTION64_PATH named before we took its place. */
#define CUDA_DISPLACED_VARIABLE "GPUTAPE_CUDA_DISPLACED"

/* Proton loads a CUPTI of its own from the folder that these name. Ours holds proton/forward.c. */
#define CUDA_PROTON_FOLDER "cupti"
#define CUDA_PROTON_VARIABLES {"TRITON_CUPTI_LIB_PATH", "TRITON_CUPTI_LIB_BLACKWELL_PATH"}

#define CUDA_LIBRARY_REMEDY                                                                        \
    "Install the CUPTI that matches the driver (pip install nvidia-cuda-cupti, or for CUDA 12 "    \
    "nvidia-cuda-cupti-cu12), or name one with --library cuda=PATH."

struct cuda_findings {
    char library[1024], detail[1024], remedy[1024];
};

/* Whether CUDA could be recorded here. It starts CUDA, so call it in a process of its own. */
CUDA_EXPORT bool gputape_cuda_diagnose(const char *requested_path, struct cuda_findings *findings);

struct listed_counter {
    const char *name, *description;
    bool sampled; /* --counters takes it, as well as --counters-exact */
};

typedef void counter_visitor(const struct listed_counter *counter, void *context);

/* Visits the first GPU's counters, and returns whether this user can read them now. It starts CUDA,
 * so call it in a process of its own. */
CUDA_EXPORT bool gputape_cuda_list_counters(const char *requested_path,
                                            struct cuda_findings *findings, counter_visitor *visit,
                                            void *context);

/* Starts the back end, and gives a function of the CUPTI in use as the program should see it. */
CUDA_EXPORT void *gputape_cuda_cupti_function(const char *name);

/* Names a stream of the calling thread's context, for NVTX. */
CUDA_EXPORT void gputape_backend_name_queue(void *stream, const char *name);

#endif
