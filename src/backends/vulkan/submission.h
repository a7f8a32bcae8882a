/* One call that submits command buffers, from then until its operations are reported.
 *
 * Queries of commands that run only once go with the submission, and the host resets and reads
 * them, which costs the GPU nothing. Others may be written again before the host looks, so our
 * command buffers reset them before each run and copy them out after it.
 *
 * A simultaneous command buffer has one set of queries however often it runs. If it may have run on
 * two queues at once, neither run can tell its stamps from the other's, and both drop them. */
#ifndef GPUTAPE_BACKENDS_VULKAN_SUBMISSION_H
#define GPUTAPE_BACKENDS_VULKAN_SUBMISSION_H

#include "backends/vulkan/command_buffer.h"

enum { BATCH_START_QUERY, BATCH_END_QUERY, BATCH_QUERIES };

/* What a submission needs on the device. It is used again as soon as the submission has run. */
struct carrier {
    struct carrier *next_spare;
    VkFence fence;
    ARRAY(VkCommandBuffer) helpers;
    uint32_t helpers_used;
    ARRAY(struct chunk) chunks; /* it owns their pages, and the blocks that are not borrowed */
};

struct submission {
    struct submission *next;
    struct carrier *carrier; /* NULL once it has run */
    uint64_t launch;         /* 0 if it is not to be reported */
    uint32_t ticket;         /* of work in flight, held from `running` until it is reported */
    struct host_moment launched;
    bool named_as_pending;
    bool is_simultaneous; /* one of its command buffers is */
    uint32_t collisions;  /* the device's, when it became so */
    int64_t submitted_ns, finished_ns;
    struct label_stack labels; /* that earlier command buffers left open */
    ARRAY(struct mark) marks;
    ARRAY(uint64_t) stamps; /* BLOCK_VALUES for each chunk; none unless it has run */
};

/* NULL for lack of memory. */
struct submission *submission_new(struct queue *queue);

/* Keeps it, and its carrier if it still has one, for later submits. It must not be running. */
void submission_recycle(struct queue *queue, struct submission *submission);

void submission_add_simultaneous(struct queue *queue, struct submission *submission);

/* A simultaneous command buffer that has been on other queues is about to run on this one. */
void queue_look_for_collisions(const struct queue *queue);

void submission_list_add(struct submission_list *list, struct submission *submission);

/* Moves those that have run to the queue's `finished`. The second never waits for another thread.
 */
void queue_retire(struct queue *queue);
void queue_try_retiring(struct queue *queue);

/* Drops what is still running, and destroys all that the queue has on its device. */
void queue_destroy_carriers(struct queue *queue);

/* Frees the queue, with what it keeps in the host's memory. */
void queue_free(struct queue *queue);

/* nesting.c. The first follows the labels that a command buffer opens and closes. The second tells
 * tools of a submission's dispatches. The third reports its marks as a tree of operations. */
void labels_follow(struct label_stack *labels, const struct command_buffer *buffer);
void submission_announce(const struct queue *queue, const struct submission *submission);
void submission_report(struct queue *queue, const struct submission *submission);
/* Names the innermost operation that holds all of a submission that is still running. */
void submission_report_pending(const struct queue *queue, const struct submission *submission);

void tree_room_free(struct tree_room *room);

/* results.c. Removing waits briefly for our own last commands, and takes over the device's memory,
 * which is freed when its work has been reported. */
void results_add_device(struct device *device);
void results_remove_device(struct device *device);

/* For each thread that submits, after each submit. */
void results_prepare_exit(void);

/* Whether to retire as soon as the program has waited: with no calibration, that bounds the times
 * best, and during an exit nobody else will. */
bool results_need_prompt_retiring(const struct device *device);

#endif
