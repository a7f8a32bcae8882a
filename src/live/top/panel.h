/* One recording's part of `gputape top`: its last few seconds, or once it has ended all of it. */
#ifndef GPUTAPE_LIVE_TOP_PANEL_H
#define GPUTAPE_LIVE_TOP_PANEL_H

#include "print/terminal.h"

struct panel;

struct panel *panel_open(const char *path, struct error *error);
void panel_close(struct panel *panel);

const char *panel_path(const struct panel *panel);

/* Reads on for a moment. False once there is nothing more for now. */
bool panel_advance(struct panel *panel);
bool panel_has_ended(const struct panel *panel);

/* Takes a reading, and prints it in about that many lines. */
void panel_print(struct panel *panel, const struct terminal *terminal, size_t lines);

#endif
