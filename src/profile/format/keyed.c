#include "profile/format/keyed.h"

void keyed_row_deinit(struct keyed_row *row)
{
	buf_deinit(&row->keys);
	vec_deinit(&row->user);
	vec_deinit(&row->kernel);
	vec_deinit(&row->open);
}

void keyed_row_clear(struct keyed_row *row)
{
	buf_resize(&row->keys, 0);
	row->user.count = row->kernel.count = row->open.count = 0;
	row->open_is_kernel = false;
}

size_t keyed_row_depth(const struct keyed_row *row)
{
	return row->user.count + row->kernel.count + row->open.count;
}

struct error *keyed_row_add_frame(struct keyed_row *row, struct frame frame, bool is_surely_kernel)
{
	TRY(import_check_depth(row->import, keyed_row_depth(row) + 1));
	VEC_PUSH(&row->open, import_frame(row->import, frame));
	row->open_is_kernel |= is_surely_kernel;
	return NULL;
}

void keyed_row_end_stack(struct keyed_row *row)
{
	struct profile *profile = row->import->profile;
	VEC_FOR (index, &row->open) {
		struct frame frame = profile->frames.items[*index];
		if (row->open_is_kernel) {
			frame.kind = frame.kind == FRAME_USER ? FRAME_KERNEL : frame.kind;
			VEC_PUSH(&row->kernel, profile_frame(profile, &frame));
		} else {
			VEC_PUSH(&row->user, *index);
		}
	}
	row->open.count = 0;
	row->open_is_kernel = false;
}

struct error *keyed_row_finish(struct keyed_row *row, double value)
{
	struct import *import = row->import;
	keyed_row_end_stack(row);
	VEC_FOR (frame, &row->kernel)
		TRY(import_push(import, *frame));
	VEC_FOR (frame, &row->user)
		TRY(import_push(import, *frame));
	uint32_t base = PROFILE_ROOT;
	if (row->keys.size)
		base = profile_child(import->profile, base, profile_thread(import->profile, row->keys.data));
	keyed_row_clear(row);
	return import_add_stack(import, base, LEAF_FIRST, import_amount(import, value));
}

bool keyed_scan_value(const char *text, double *value)
{
	/* Both tools print only integers, so a comma can only group digits. */
	char *end;
	return scan_number(text, COMMA_GROUPS, &end, value) != NUMBER_NONE && !*end;
}
