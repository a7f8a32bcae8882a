/* Looks at the threads of one process, and tells what each was doing. */
#ifndef GPUTAPE_COLLECT_SAMPLING_SAMPLED_PROCESS_H
#define GPUTAPE_COLLECT_SAMPLING_SAMPLED_PROCESS_H

#include "base/list.h"
#include "collect/sampling/perf_probe.h"
#include "collect/sampling/remote_python.h"
#include "collect/sampling/sampler.h"
#include "collect/sampling/thread_state.h"

/* What all processes' looks share. */
struct sampling {
    struct sampler_wishes wishes;
    struct buffer news;
    size_t cost_bytes; /* about what the news so far takes in a tape */
    int64_t crowd_ns;  /* the time that looks at the crowd have taken */
    struct binaries *binaries;
    struct python_scratch scratch;
    struct stack_copy copy;
    unsigned probe_count;
};

enum doing { DOING_RUNNING, DOING_GIL, DOING_BLOCKED };

struct sampled_thread {
    struct link link;
    struct thread_files files;
    uint32_t tid; /* in its own namespace */
    struct process_name name;
    bool is_keen;          /* it launches work, so it is looked at even when long at rest */
    bool has_woken;        /* since the last look, as far as the kernel says */
    bool has_run, is_seen; /* since the last survey, and in this look */
    int64_t told_ns, quiet_since_ns, woke_ns;

    struct thread_times times;
    double cpu_weight, queued_weight; /* lately */
    enum doing doing;
    bool is_woken; /* but has not had a processor since */
    uint32_t flags;

    uint64_t python_state;
    struct python_frames frames;
    uint32_t node, native;
    bool is_stale; /* its stack must be read again, though it has not run */
    struct registers rested_at;

    struct perf_probe *probe;
    unsigned looks_in_one_call;
    int64_t probed_ns, probe_wanted_ns;
};

struct sampled_process {
    struct link link;
    pid_t pid;
    uint32_t own_pid; /* in its own namespace */
    int64_t born_ns;
    bool is_wanted;     /* its samples go into a tape, rather than being held in case they will */
    bool is_employed;   /* it descends from one that is wanted, and has itself launched nothing */
    bool is_unreadable; /* we may not read its memory */
    bool has_python;    /* it has been told */
    uint64_t image;     /* changes at exec */
    int64_t looked_ns, next_search_ns, mapped_ns, remap_every_ns;
    struct list threads;
    struct map threads_by_tid; /* as we see them */
    struct code_mappings mappings;
    struct remote_python python;
    struct stack_tree tree;
};

/* NULL if it has gone. Its first thread is taken to have done since `since_ns` what it does next.
 */
struct sampled_process *sampled_process_open(struct sampling *sampling, pid_t pid, pid_t parent,
                                             int64_t born_ns, int64_t since_ns);
/* Saves a fork the reading of its maps, which takes milliseconds in a large program. */
void sampled_process_inherit(struct sampling *sampling, struct sampled_process *process,
                             const struct sampled_process *parent);
void sampled_process_close(struct sampling *sampling, struct sampled_process *process,
                           int64_t now_ns);

/* Finds new threads, names and children, an exec and an interpreter. False if it has ended. */
bool sampled_process_survey(struct sampling *sampling, struct sampled_process *process,
                            int64_t now_ns, struct pid_list *children);

/* `tid` is in the process's own namespace. */
void sampled_process_make_keen(struct sampled_process *process, uint32_t tid, int64_t now_ns);

/* Makes every stack be read and told afresh. */
void sampled_process_forget(struct sampled_process *process, bool anyway);

/* ---- looks.c ---- */

/* It looks at the threads that launch and at a program's first, and `with_crowd` at the others too.
 * `period_ns` is the usual time between looks at those. */
void sampled_process_look(struct sampling *sampling, struct sampled_process *process,
                          int64_t now_ns, int64_t period_ns, bool with_crowd);

void sampled_thread_end(struct sampling *sampling, struct sampled_process *process,
                        struct sampled_thread *thread);

#endif
