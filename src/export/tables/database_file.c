#include "export/tables/database_file.h"

#include "base/macros.h"
#include "base/vector.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { PILE_BYTES = 4 << 20, SECTOR_BYTES = 4096 };

/* For a larger write the kernel takes huge blocks of memory, which a virtual machine has often
 * given back to its host. Getting those again takes several times as long as the copying. */
enum { MOST_WRITE_BYTES = 128 << 10 };

struct extent {
    int64_t offset;
    size_t size;
};

/* Writes in their order, with their bytes one after another. */
struct pile {
    struct task task;
    int descriptor, failure;
    VECTOR(struct extent) extents;
    struct buffer bytes;
};

/* The database is the file, under `leaving`, under `growing`. Only `leaving` has a running task. */
struct database_file {
    sqlite3_vfs vfs;
    char name[40];
    struct workers *workers;
    struct pile piles[2], *leaving, *growing;
    int64_t size;
    int failure;
};

struct handle {
    sqlite3_file base;
    struct database_file *file;
};

static struct database_file *file_of(sqlite3_file *handle)
{
    return ((struct handle *)handle)->file;
}

static void write_pile(struct task *task)
{
    struct pile *pile = CONTAINER_OF(task, struct pile, task);
    const char *bytes = pile->bytes.items;
    VECTOR_EACH (extent, &pile->extents) {
        for (size_t done = 0; done < extent->size && !pile->failure;) {
            ssize_t size = pwrite(pile->descriptor, bytes + done,
                                  LESSER(extent->size - done, (size_t)MOST_WRITE_BYTES),
                                  extent->offset + (int64_t)done);
            if (size > 0)
                done += (size_t)size;
            else if (!size || errno != EINTR)
                pile->failure = size ? errno : EIO;
        }
        bytes += extent->size;
    }
}

static void swap_piles(struct database_file *file)
{
    struct pile *written = file->leaving;
    task_wait(file->workers, &written->task);
    file->failure = file->failure ? file->failure : written->failure;
    written->extents.count = written->bytes.count = 0;
    file->leaving = file->growing;
    file->growing = written;
    if (file->leaving->bytes.count)
        task_start(file->workers, &file->leaving->task);
}

static void write_all(struct database_file *file)
{
    swap_piles(file);
    swap_piles(file);
}

static int write_bytes(sqlite3_file *handle, const void *bytes, int size, sqlite3_int64 offset)
{
    struct database_file *file = file_of(handle);
    struct pile *pile = file->growing;
    struct extent *last =
        pile->extents.count ? &pile->extents.items[pile->extents.count - 1] : NULL;
    if (last && last->offset + (int64_t)last->size == offset)
        last->size += (size_t)size;
    else
        VECTOR_PUSH(&pile->extents, (struct extent){offset, (size_t)size});
    buffer_append(&pile->bytes, bytes, (size_t)size);
    file->size = GREATER(file->size, (int64_t)offset + size);
    if (pile->bytes.count >= PILE_BYTES)
        swap_piles(file);
    return file->failure ? SQLITE_IOERR_WRITE : SQLITE_OK;
}

static void overlay(char *out, struct extent wanted, const struct pile *pile)
{
    const char *bytes = pile->bytes.items;
    VECTOR_EACH (extent, &pile->extents) {
        int64_t from = GREATER(wanted.offset, extent->offset);
        int64_t to =
            LESSER(wanted.offset + (int64_t)wanted.size, extent->offset + (int64_t)extent->size);
        if (from < to)
            memcpy(out + (from - wanted.offset), bytes + (from - extent->offset),
                   (size_t)(to - from));
        bytes += extent->size;
    }
}

static int read_bytes(sqlite3_file *handle, void *out, int size, sqlite3_int64 offset)
{
    struct database_file *file = file_of(handle);
    ssize_t found = pread(file->growing->descriptor, out, (size_t)size, offset);
    if (found < 0) {
        file->failure = errno;
        return SQLITE_IOERR_READ;
    }
    memset((char *)out + found, 0, (size_t)(size - found));
    overlay(out, (struct extent){offset, (size_t)size}, file->leaving);
    overlay(out, (struct extent){offset, (size_t)size}, file->growing);
    return offset + size <= file->size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int cut_to(sqlite3_file *handle, sqlite3_int64 size)
{
    struct database_file *file = file_of(handle);
    write_all(file);
    file->size = size;
    return ftruncate(file->growing->descriptor, size) == 0 ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
}

static int tell_size(sqlite3_file *handle, sqlite3_int64 *size)
{
    *size = file_of(handle)->size;
    return SQLITE_OK;
}

static int do_nothing(sqlite3_file *handle)
{
    (void)handle;
    return SQLITE_OK;
}

static int do_nothing_with(sqlite3_file *handle, int level)
{
    (void)handle, (void)level;
    return SQLITE_OK;
}

static int tell_no_lock(sqlite3_file *handle, int *is_locked)
{
    (void)handle;
    *is_locked = 0;
    return SQLITE_OK;
}

static int refuse_control(sqlite3_file *handle, int operation, void *argument)
{
    (void)handle, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int tell_sector_size(sqlite3_file *handle)
{
    (void)handle;
    return SECTOR_BYTES;
}

static int open_handle(sqlite3_vfs *vfs, const char *name, sqlite3_file *handle, int flags,
                       int *given_flags)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = do_nothing,
        .xRead = read_bytes,
        .xWrite = write_bytes,
        .xTruncate = cut_to,
        .xSync = do_nothing_with,
        .xFileSize = tell_size,
        .xLock = do_nothing_with,
        .xUnlock = do_nothing_with,
        .xCheckReservedLock = tell_no_lock,
        .xFileControl = refuse_control,
        .xSectorSize = tell_sector_size,
        .xDeviceCharacteristics = do_nothing,
    };
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return sqlite3_vfs_find(NULL)->xOpen(sqlite3_vfs_find(NULL), name, handle, flags,
                                             given_flags);
    *(struct handle *)handle =
        (struct handle){{&methods}, CONTAINER_OF(vfs, struct database_file, vfs)};
    if (given_flags)
        *given_flags = flags;
    return SQLITE_OK;
}

/* The database has no name, so no file that SQLite looks for beside it is its own. */
static int find_no_file(sqlite3_vfs *vfs, const char *name, int flags, int *is_there)
{
    (void)vfs, (void)name, (void)flags;
    *is_there = 0;
    return SQLITE_OK;
}

static int keep_name(sqlite3_vfs *vfs, const char *name, int size, char *full)
{
    (void)vfs;
    sqlite3_snprintf(size, full, "%s", name);
    return SQLITE_OK;
}

struct database_file *database_file_new(int descriptor, struct workers *workers)
{
    struct database_file *file = NEW(struct database_file);
    for (size_t i = 0; i < COUNT_OF(file->piles); i++)
        file->piles[i] = (struct pile){{write_pile}, descriptor};
    file->leaving = &file->piles[0];
    file->growing = &file->piles[1];
    file->workers = workers;
    file->vfs = *(sqlite3_vfs *)memory_or_exit(sqlite3_vfs_find(NULL));
    file->vfs.zName = sqlite3_snprintf(sizeof file->name, file->name, "gputape-%d", descriptor);
    file->vfs.szOsFile = GREATER(file->vfs.szOsFile, (int)sizeof(struct handle));
    file->vfs.xOpen = open_handle;
    file->vfs.xAccess = find_no_file;
    file->vfs.xFullPathname = keep_name;
    sqlite3_vfs_register(&file->vfs, false);
    return file;
}

int database_file_open(struct database_file *file, sqlite3 **database)
{
    return sqlite3_open_v2(file->name, database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                           file->name);
}

int database_file_finish(struct database_file *file)
{
    write_all(file);
    int failure = file->failure;
    sqlite3_vfs_unregister(&file->vfs);
    for (size_t i = 0; i < COUNT_OF(file->piles); i++) {
        VECTOR_FREE(&file->piles[i].extents);
        VECTOR_FREE(&file->piles[i].bytes);
    }
    free(file);
    return failure;
}
