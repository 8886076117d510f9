/* What SVG and HTML documents have in common. */
#pragma once

#include "base/buf.h"
#include "profile/profile.h"

/* Adds text that stays text in an element or a quoted attribute, whatever its bytes. */
void markup_add_text(struct buf *out, const char *text);
/* Adds a JSON string that shows control characters as \xNN. NULL is the empty string. */
void markup_add_json(struct buf *out, const char *text);
/* Adds the frame's name and its short name, as JSON strings with a comma between. */
void markup_add_names(struct buf *out, const struct frame *frame);
/* Adds a file of viewer/. */
void markup_add_file(struct buf *out, const char *name);
/*
 * Adds a module of viewer/ and all that it imports, as one script. That takes no bundler because the modules keep to
 * three rules: an import is one line, `export` only starts a declaration, and no two top-level names are the same.
 */
void markup_add_script(struct buf *out, const char *name);
