/* Each scene uses Vulkan in one way. tests/support/vulkan.py says what must be recorded of it. */
#ifndef VULKAN_SCENES_H
#define VULKAN_SCENES_H

#include "rig.h"

/* `numbers` are the program's further arguments, with zeros after them. */
typedef void scene(struct rig *rig, const long *numbers);

scene scene_passes, scene_multiview, scene_suspended, scene_secondary_draws, scene_misnested,
    scene_window, scene_polling, scene_order;

void sleep_ms(long milliseconds);

#endif
