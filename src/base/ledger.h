/* Lets a library survive a lack of memory, though no allocation returns NULL.
 *
 * Work that runs under a ledger has all that it acquires entered there. When memory runs out, the
 * work is left by a jump, the ledger has failed for good, and closing it gives everything back. So
 * such work must hold no lock while it allocates, and must enter whatever is not our own memory.
 *
 * A thread that works for another runs each task under that one's ledger, and the other calls
 * ledger_check() before it uses the result. The command has no ledger, and there all this does
 * nothing. The library is linked so that free() and close() strike their entries out. */
#ifndef GPUTAPE_BASE_LEDGER_H
#define GPUTAPE_BASE_LEDGER_H

#include <stdbool.h>

struct ledger *ledger_open(void); /* NULL if there is no memory even for that */

/* If it has failed, stops the threads and releases all that is entered. Otherwise that stays as it
 * is. Takes NULL. */
void ledger_close(struct ledger *ledger);

/* False if the ledger has failed, before or meanwhile. With NULL it only calls `work`. */
bool ledger_run(struct ledger *ledger, void (*work)(void *context), void *context);

/* The rest concern the ledger that this thread runs under, if any. */
struct ledger *ledger_current(void);
void ledger_fail(void);  /* returns only if there is none */
void ledger_check(void); /* leaves the work if the ledger has failed */

void *ledger_enter_memory(void *memory);
void ledger_strike_memory(const void *memory);
int ledger_enter_descriptor(int descriptor); /* passes -1, and errno, through */
void ledger_strike_descriptor(int descriptor);

/* For another library's objects, and for threads, which are stopped before anything is released.
 * The function must free none of our own memory. */
void ledger_enter_object(void *object, void (*release)(void *object));
void ledger_enter_threads(void *owner, void (*stop)(void *owner));
void ledger_strike(const void *object_or_owner);

#endif
