#include "device_runtime.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 20 };

static atomic_bool is_found;

/* It is followed by a 0, and the caller frees it. NULL if it cannot be read. */
static void *read_part(int file, uint64_t offset, uint64_t size)
{
    void *part = size <= MOST_BYTES ? calloc(size + 1, 1) : NULL;
    if (part && pread(file, part, size, (off_t)offset) == (ssize_t)size)
        return part;
    free(part);
    return NULL;
}

/* nvcc lists there the sources that it has linked for the device. */
static bool lists_runtime(int file, const Elf64_Shdr *section, const char *name)
{
    static const char source[] = "_cuda_device_runtime_cu_";
    if (strcmp(name, "__nv_module_id") != 0)
        return false;
    char *list = read_part(file, section->sh_offset, section->sh_size);
    bool is_listed = list && memmem(list, section->sh_size, source, strlen(source));
    free(list);
    return is_listed;
}

static bool has_runtime(int file)
{
    Elf64_Ehdr head;
    if (pread(file, &head, sizeof head, 0) != sizeof head || head.e_shstrndx >= head.e_shnum)
        return false;
    Elf64_Shdr *sections = read_part(file, head.e_shoff, head.e_shnum * sizeof *sections);
    Elf64_Shdr table = sections ? sections[head.e_shstrndx] : (Elf64_Shdr){0};
    char *names = read_part(file, table.sh_offset, table.sh_size);
    bool has = false;
    for (size_t i = 0; sections && names && i < head.e_shnum && !has; i++)
        has = lists_runtime(file, &sections[i], names + LESSER(sections[i].sh_name, table.sh_size));
    free(sections);
    free(names);
    return has;
}

static int look_into(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    int file =
        open(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool has = has_runtime(file);
    close(file);
    return has;
}

void device_runtime_seek(void)
{
    int saved_errno = errno;
    if (!is_found && dl_iterate_phdr(look_into, NULL))
        is_found = true;
    errno = saved_errno;
}

bool device_runtime_is_found(void)
{
    return is_found;
}
