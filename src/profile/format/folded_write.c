/*
 * Writes folded stacks, which can be a hundred times the size of their tree. Finding the stacks, spelling them out and
 * writing the text are the three stages of a pipeline.
 */
#include "profile/format/folded.h"
#include "profile/format/pipeline.h"
#include "profile/format/scan.h"
#include "profile/format/sink.h"
#include "profile/render/layout.h"
#include "profile/render/render.h"
#include "record/recording.h"

enum { BLOCK_SIZE = 128 * 1024 };

struct folded_line {
	size_t shared_size; /* Of the text that it starts with, as the line before it does. */
	size_t stack_size;
	size_t frames_end; /* The frames after that text are the block's, up to here. */
	double before;
	double weight;
};

struct folded_block {
	_Alignas(PIPELINE_ALIGNMENT) VEC(struct folded_line) lines;
	struct index_list frames;
	struct buf text;
};

struct path_step {
	uint32_t frame;
	size_t size; /* Of the stack's text, up to and with this frame. */
};

struct folded_writer {
	const struct profile *profile;
	struct sink *out;
	struct buf names;      /* Every frame as it is written, with a semicolon after it. */
	VEC(size_t) name_ends; /* By frame, after a 0. */
	/* Moves to the next line's stack, and gives its weights. False at the end. */
	bool (*find_stack)(struct folded_writer *writer, struct folded_line *line);

	_Alignas(PIPELINE_ALIGNMENT) VEC(struct path_step) path; /* From the root, which has no text. */
	size_t unchanged;					 /* How many of its steps the last line had too. */
	struct profile_tour tour;
	struct run_list runs;
	size_t next_run;
	struct index_list stack;

	struct folded_block blocks[PIPELINE_SLOTS];
};

static void writer_deinit(struct folded_writer *writer)
{
	buf_deinit(&writer->names);
	vec_deinit(&writer->name_ends);
	vec_deinit(&writer->path);
	profile_tour_deinit(&writer->tour);
	vec_deinit(&writer->runs);
	vec_deinit(&writer->stack);
	for (size_t i = 0; i < PIPELINE_SLOTS; i++) {
		vec_deinit(&writer->blocks[i].lines);
		vec_deinit(&writer->blocks[i].frames);
		buf_deinit(&writer->blocks[i].text);
	}
}

static void spell_names(struct folded_writer *writer)
{
	VEC_PUSH(&writer->name_ends, 0);
	VEC_FOR (frame, &writer->profile->frames) {
		for (const char *at = *frame->name ? frame->name : "[unknown]"; *at;) {
			size_t length = strcspn(at, ";");
			text_add_printable(&writer->names, at, length);
			if (at[length])
				buf_puts(&writer->names, WIDE_SEMICOLON);
			at += length + (at[length] != '\0');
		}
		buf_puts(&writer->names, frame_suffix(frame->kind));
		buf_putc(&writer->names, ';');
		VEC_PUSH(&writer->name_ends, writer->names.size);
	}
}

static size_t name_size(const struct folded_writer *writer, uint32_t frame)
{
	return writer->name_ends.items[frame + 1] - writer->name_ends.items[frame];
}

static void step_to(struct folded_writer *writer, size_t depth, uint32_t frame)
{
	writer->path.count = depth;
	writer->unchanged = MIN(writer->unchanged, depth);
	VEC_PUSH(&writer->path, { .frame = frame, .size = VEC_LAST(&writer->path)->size + name_size(writer, frame) });
}

static bool find_by_name(struct folded_writer *writer, struct folded_line *line)
{
	while (profile_tour_next(&writer->tour)) {
		const struct profile_node *node = &writer->profile->nodes.items[writer->tour.node];
		step_to(writer, writer->tour.depth, node->frame);
		if (node->weight > 0 || node->before > 0) {
			line->before = node->before;
			line->weight = node->weight;
			return true;
		}
	}
	return false;
}

static bool find_by_time(struct folded_writer *writer, struct folded_line *line)
{
	const struct run_list *runs = &writer->runs;
	if (writer->next_run == runs->count)
		return false;
	uint32_t node = runs->items[writer->next_run].node;
	while (writer->next_run < runs->count && runs->items[writer->next_run].node == node)
		line->weight += runs->items[writer->next_run++].weight;
	profile_stack(writer->profile, node, &writer->stack);
	for (size_t i = 0; i < writer->stack.count; i++)
		step_to(writer, i + 1, writer->stack.items[i]);
	return true;
}

static size_t list_lines(void *state, size_t slot)
{
	struct folded_writer *writer = state;
	struct folded_block *block = &writer->blocks[slot];
	block->lines.count = block->frames.count = 0;
	writer->unchanged = 1;
	size_t size = 0;
	while (size < BLOCK_SIZE) {
		struct folded_line line = { 0 };
		if (!writer->find_stack(writer, &line))
			return 0;
		line.shared_size = writer->path.items[writer->unchanged - 1].size;
		line.stack_size = VEC_LAST(&writer->path)->size;
		for (; writer->unchanged < writer->path.count; writer->unchanged++)
			VEC_PUSH(&block->frames, writer->path.items[writer->unchanged].frame);
		line.frames_end = block->frames.count;
		VEC_PUSH(&block->lines, line);
		size += line.stack_size;
	}
	return size;
}

static void end_line(const struct profile *profile, double before, double weight, struct buf *text)
{
	if (profile->is_diff) {
		add_weight(text, before);
		buf_putc(text, ' ');
	}
	add_weight(text, weight);
	buf_putc(text, '\n');
}

static void spell_lines(void *state, size_t slot)
{
	struct folded_writer *writer = state;
	struct folded_block *block = &writer->blocks[slot];
	struct buf *text = &block->text;
	size_t previous = 0;
	size_t next_frame = 0;
	VEC_FOR (line, &block->lines) {
		char *at = buf_reserve(text, line->stack_size);
		memcpy(at, text->data + previous, line->shared_size);
		at += line->shared_size;
		if (line->shared_size)
			at[-1] = ';'; /* That stack may have ended here. */
		for (; next_frame < line->frames_end; next_frame++) {
			uint32_t frame = block->frames.items[next_frame];
			size_t size = name_size(writer, frame);
			memcpy(at, writer->names.data + writer->name_ends.items[frame], size);
			at += size;
		}
		at[-1] = ' ';
		previous = text->size;
		buf_resize(text, text->size + line->stack_size);
		end_line(writer->profile, line->before, line->weight, text);
	}
}

static struct error *write_lines(void *state, size_t slot)
{
	struct folded_writer *writer = state;
	struct buf *text = &writer->blocks[slot].text;
	TRY(sink_write(writer->out, text));
	pipeline_empty_buffer(text);
	return NULL;
}

static void add_losses(const struct profile *profile, struct buf *text)
{
	buf_puts(text, INCOMPLETE_MARK);
	text_add_printable(text, profile->losses, strlen(profile->losses));
	buf_putc(text, ' ');
	end_line(profile, 0, 0, text);
}

struct error *folded_write(const struct profile *profile, const struct render_options *options, struct sink *out)
{
	static const struct pipeline_stages stages = { .produce = list_lines,
						       .prepare = spell_lines,
						       .consume = write_lines };
	AUTO(writer_deinit) struct folded_writer writer = { .profile = profile, .out = out };
	spell_names(&writer);
	VEC_PUSH(&writer.path, { 0 });
	if (profile->losses)
		add_losses(profile, &out->text);
	if (options->flamechart && profile->order.count && !profile->is_diff) {
		layout_runs(profile, &writer.runs);
		writer.find_stack = find_by_time;
	} else {
		profile_tour_init(&writer.tour, profile);
		writer.find_stack = find_by_name;
	}
	return pipeline_run(&stages, &writer);
}
