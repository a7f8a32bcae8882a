/* The file of a new SQLite database, written by a task while SQLite fills the next pages. The
 * kernel takes about as long to store a page as SQLite takes to make it.
 *
 * Nobody else knows of the file yet, so it has no locks, which some network file systems lack. */
#ifndef GPUTAPE_EXPORT_TABLES_DATABASE_FILE_H
#define GPUTAPE_EXPORT_TABLES_DATABASE_FILE_H

#include "base/workers.h"

#include <sqlite3.h>

/* The descriptor is of an empty file, open to read and write, and stays the caller's. */
struct database_file *database_file_new(int descriptor, struct workers *workers);

/* As sqlite3_open(). Turn the journal off before writing. */
int database_file_open(struct database_file *file, sqlite3 **database);

/* After the database is closed. Writes the rest, and returns 0 or the first failure's errno. */
int database_file_finish(struct database_file *file);

#endif
