/* `record --shaders FOLDER`: writes each pipeline's SPIR-V under the name that reports give it.
 *
 * It goes to files and not to the tape, which so stays small and shows nobody the program's code.
 */
#ifndef GPUTAPE_BACKENDS_VULKAN_SHADER_FILES_H
#define GPUTAPE_BACKENDS_VULKAN_SHADER_FILES_H

#include "backends/vulkan/functions.h"

#include <stdbool.h>
#include <stddef.h>

bool shader_files_are_wanted(void);

/* As NAME.STAGE.spv. Of several stages of one kind, `earlier` counts those before this. */
void shader_file_write(const char *name, VkShaderStageFlagBits stage, uint32_t earlier,
                       const void *code, size_t size);

#endif
