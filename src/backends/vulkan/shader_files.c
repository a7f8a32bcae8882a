#include "backends/vulkan/shader_files.h"

#include "base/macros.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_VARIABLE "GPUTAPE_SHADERS"

bool shader_files_are_wanted(void)
{
    return gtrt_setting(FOLDER_VARIABLE);
}

/* As glslang names its files, in the order of Vulkan's bits. */
static const char *stage_name(VkShaderStageFlagBits stage)
{
    static const char *const names[] = {"vert", "tesc", "tese",  "geom",  "frag",  "comp", "task",
                                        "mesh", "rgen", "rahit", "rchit", "rmiss", "rint", "rcall"};
    size_t bit = stage ? (size_t)__builtin_ctz(stage) : COUNT_OF(names);
    return bit < COUNT_OF(names) ? names[bit] : "shader";
}

void shader_file_write(const char *name, VkShaderStageFlagBits stage, uint32_t earlier,
                       const void *code, size_t size)
{
    const char *folder = gtrt_setting(FOLDER_VARIABLE);
    char file_name[NAME_MAX], number[16] = "", path[PATH_MAX];
    if (earlier)
        snprintf(number, sizeof number, ".%u", earlier + 1);
    snprintf(file_name, sizeof file_name, "%s%s.%s.spv", name, number, stage_name(stage));
    for (char *slash; (slash = strchr(file_name, '/'));)
        *slash = '_';
    snprintf(path, sizeof path, "%s/%s", folder, file_name);

    /* The name has a hash of the code, so a file that is there already holds the same. */
    int saved_errno = errno;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool is_written = file >= 0 && write(file, code, size) == (ssize_t)size;
    if (!is_written && (file >= 0 || errno != EEXIST))
        gtrt_note(NOTE_WARNING,
                  "Some shaders could not be written to %s (%s). Name another folder.", folder,
                  file < 0 ? strerror(errno) : "no room");
    if (file >= 0) {
        close(file);
        if (!is_written)
            unlink(path);
    }
    errno = saved_errno;
}
