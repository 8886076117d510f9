/* The two listings for the terminal: functions by their own cost, and the call tree. */
#include <math.h>

#include "base/text.h"
#include "binary/future/hiding.h"
#include "profile/render/amount.h"
#include "profile/render/label.h"
#include "profile/render/options.h"
#include "record/recording.h"

struct row {
	uint32_t frame;
	uint32_t node; /* In the tree only. */
	struct profile_totals self;
	struct profile_totals total;
	double rank; /* The highest comes first. */
	const char *name;
};

struct row_list VEC_OF(struct row);

struct listing {
	const struct profile *profile;
	struct measure measure;
	struct profile_totals whole;
	int amount_width;
	struct buf *out;
};

static size_t count_characters(const char *text)
{
	size_t count = 0;
	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

/* printf() would pad by bytes, and "µs" has three. */
static void add_cell(struct buf *out, const char *text, size_t width)
{
	buf_repeat(out, ' ', width - MIN(width, count_characters(text)));
	buf_printf(out, "%s  ", text);
}

enum { SHARE_WIDTH = sizeof("+100.00%") - 1, SCALED_WIDTH = sizeof("1023.99 MiB") - 1 };

static struct listing start_listing(const struct profile *profile, const struct render_options *options,
				    struct buf *out)
{
	struct listing listing = { profile, measure_of(profile, options), profile_totals(profile), SCALED_WIDTH, out };
	if (listing.measure.unit != UNIT_NANOSECONDS && listing.measure.unit != UNIT_BYTES) {
		AUTO_BUF struct buf widest = { 0 };
		amount_add_bare(&widest, listing.measure, fmax(listing.whole.weight, listing.whole.before));
		listing.amount_width = MAX(widest.size, strlen("Total"));
	}
	if (profile->losses) {
		buf_puts(out, INCOMPLETE_MARK);
		text_add_printable(out, profile->losses, strlen(profile->losses));
		buf_putc(out, '\n');
	}
	if (!options->is_brief) {
		amount_add_summary(out, listing.measure, profile);
		buf_puts(out, "\n\n");
	}
	return listing;
}

static void add_heading(const struct listing *listing, const char *first, const char *second)
{
	const char *names[] = { first, second };
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		add_cell(listing->out, names[i], listing->amount_width);
		if (listing->profile->is_diff)
			add_cell(listing->out, "Was", listing->amount_width);
		add_cell(listing->out, listing->profile->is_diff ? "Change" : "%", SHARE_WIDTH);
	}
	buf_puts(listing->out, "Function\n");
}

static void add_amount_cell(const struct listing *listing, double weight)
{
	AUTO_BUF struct buf text = { 0 };
	amount_add_bare(&text, listing->measure, weight);
	add_cell(listing->out, text.data, listing->amount_width);
}

static void add_cost(const struct listing *listing, struct profile_totals cost)
{
	AUTO_BUF struct buf share = { 0 };
	add_amount_cell(listing, cost.weight);
	if (listing->profile->is_diff) {
		add_amount_cell(listing, cost.before);
		amount_add_change(&share, cost.before, cost.weight);
	} else {
		buf_printf(&share, "%.2f%%", percent_of(cost.weight, listing->whole.weight));
	}
	add_cell(listing->out, share.data, SHARE_WIDTH);
}

static void accumulate(struct profile_totals *sum, struct profile_totals cost)
{
	sum->weight += cost.weight;
	sum->before += cost.before;
}

static struct profile_totals self_of(const struct profile *profile, uint32_t node)
{
	return (struct profile_totals){ profile->nodes.items[node].weight, profile->nodes.items[node].before };
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left;
	const struct row *b = right;
	return COMPARE(b->rank, a->rank) ?: COMPARE(b->total.weight, a->total.weight) ?: strcmp(a->name, b->name) ?: COMPARE(a->frame, b->frame);
}

/* Whether a frame's cost is that of `owner`, whose is the frame before. viewer/data.js has the same rule. */
static bool is_part_of(enum frame_kind kind, enum frame_kind owner)
{
	return kind == FRAME_STATE || kind == FRAME_WAKER ||
	       (kind == FRAME_KERNEL && owner != FRAME_KERNEL && owner != FRAME_STATE && owner != FRAME_WAKER);
}

/*
 * For each node, the node whose own cost its samples are; to be freed. Every wait ends in the kernel's scheduler and a
 * state, which say nothing of where it was, so where there are waits that time belongs to the function that called.
 */
static uint32_t *find_owners(const struct profile *profile)
{
	uint32_t *owners = xcalloc(profile->nodes.count, sizeof(*owners));
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		uint32_t above = owners[profile->nodes.items[node].parent];
		bool is_part =
			profile->has_waits && above != PROFILE_ROOT &&
			is_part_of(profile_node_frame(profile, node)->kind, profile_node_frame(profile, above)->kind);
		owners[node] = is_part ? above : node;
	}
	return owners;
}

/* One row for each frame, to be freed. A stack counts once in a function's total, however often it recurses. */
static struct row *sum_functions(const struct profile *profile)
{
	struct row *rows = xcalloc(profile->frames.count, sizeof(*rows));
	AUTO_FREE struct outline_node *outline = profile_outline(profile);
	AUTO_FREE uint32_t *owners = find_owners(profile);
	AUTO_FREE uint32_t *times_on_path = xcalloc(profile->frames.count, sizeof(*times_on_path));
	AUTO_VEC struct index_list path = { 0 };
	for (uint32_t node = PROFILE_ROOT; (node = outline_next(profile, outline, node)) != PROFILE_ROOT;) {
		uint32_t frame = profile->nodes.items[node].frame;
		while (path.count && path.count >= outline[node].depth)
			times_on_path[path.items[--path.count]]--;
		VEC_PUSH(&path, frame);
		accumulate(&rows[profile->nodes.items[owners[node]].frame].self, self_of(profile, node));
		if (times_on_path[frame]++ == 0)
			accumulate(&rows[frame].total, outline[node].total);
	}
	return rows;
}

static bool is_listed(const struct frame *frame, const struct row *row, bool is_brief, bool has_tasks)
{
	if (is_brief && has_tasks && (frame->name[0] == '[' || frame_role(frame->name) != ROLE_OWN))
		return false;
	/* A thread is no function, but samples that have no stack should still be seen. */
	const bool needs_self = (is_brief && !has_tasks) || frame->kind == FRAME_THREAD;
	const struct profile_totals cost = needs_self ? row->self : row->total;
	return cost.weight > 0 || cost.before > 0;
}

struct error *render_top(const struct profile *profile, const struct render_options *options, struct buf *out)
{
	AUTO_FREE struct row *sums = sum_functions(profile);
	AUTO_VEC struct row_list rows = { 0 };
	/* A task's self time goes to a timer or a socket, and to the last of its branches alone. */
	const bool has_tasks = profile_wait_split(profile).has_tasks;
	for (uint32_t frame = 0; frame < profile->frames.count; frame++) {
		struct row row = sums[frame];
		row.frame = frame;
		row.name = profile->frames.items[frame].name;
		row.rank =
			has_tasks ? fabs(row.total.weight - row.total.before) : fabs(row.self.weight - row.self.before);
		if (is_listed(&profile->frames.items[frame], &row, options->is_brief, has_tasks))
			VEC_PUSH(&rows, row);
	}
	VEC_SORT(&rows, compare_rows);
	if (options->limit)
		rows.count = MIN(rows.count, options->limit);

	struct listing listing = start_listing(profile, options, out);
	add_heading(&listing, "Self", "Total");
	VEC_FOR (row, &rows) {
		add_cost(&listing, row->self);
		add_cost(&listing, row->total);
		label_add_marked(out, &profile->frames.items[row->frame]);
		buf_putc(out, '\n');
	}
	return NULL;
}

/* The lines that are yet to be written for the callees of one node. */
struct level {
	struct row_list rows;
	size_t next;
	size_t omitted; /* How many callees the last row sums, or 0 if it is an ordinary one. */
};

static struct level list_callees(const struct profile *profile, const struct outline_node *outline, uint32_t parent,
				 double least)
{
	struct level level = { 0 };
	struct row rest = { 0 };
	for (uint32_t node = outline[parent].first_child; node != PROFILE_ROOT; node = outline[node].next_sibling) {
		struct profile_totals total = outline[node].total;
		double rank = fmax(total.weight, total.before);
		if (rank >= least) {
			VEC_PUSH(&level.rows, { profile->nodes.items[node].frame, node, self_of(profile, node), total,
						rank, profile_node_frame(profile, node)->name });
		} else {
			level.omitted++;
			accumulate(&rest.total, total);
			accumulate(&rest.self, self_of(profile, node));
		}
	}
	VEC_SORT(&level.rows, compare_rows);
	if (level.omitted)
		VEC_PUSH(&level.rows, rest);
	return level;
}

/* Indenting without end would take space by the square of the depth, and no terminal is that wide. */
enum { DEEPEST_GUIDE = 64 };

/* The outermost level has no lines to its left. Every DEEPEST_GUIDE levels, a number stands for the lines so far. */
static void add_guides(struct buf *out, const struct level *levels, size_t count)
{
	size_t skipped = count < 2 ? 0 : (count - 2) / DEEPEST_GUIDE * DEEPEST_GUIDE;
	if (skipped)
		buf_printf(out, "[+%zu] ", skipped);
	for (size_t i = 1 + skipped; i < count; i++) {
		bool continues = levels[i].next < levels[i].rows.count;
		if (i + 1 < count)
			buf_puts(out, continues ? "│ " : "  ");
		else
			buf_puts(out, continues ? "├ " : "└ ");
	}
}

struct error *render_tree(const struct profile *profile, const struct render_options *options, struct buf *out)
{
	struct listing listing = start_listing(profile, options, out);
	double least_percent = options->has_min_width ? render_options_resolve(options).min_width : 0.5;
	double least = fmax(listing.whole.weight, listing.whole.before) * least_percent / 100;
	AUTO_FREE struct outline_node *outline = profile_outline(profile);
	AUTO_VEC VEC(struct level) levels = { 0 };

	add_heading(&listing, "Total", "Self");
	VEC_PUSH(&levels, list_callees(profile, outline, PROFILE_ROOT, least));
	while (levels.count) {
		struct level *level = VEC_LAST(&levels);
		if (level->next == level->rows.count) {
			vec_deinit(&level->rows);
			levels.count--;
			continue;
		}
		struct row row = level->rows.items[level->next++];
		add_cost(&listing, row.total);
		add_cost(&listing, row.self);
		add_guides(out, levels.items, levels.count);
		if (row.node == PROFILE_ROOT) {
			buf_printf(out, "(%zu under %g%%)\n", level->omitted, least_percent);
			continue;
		}
		label_add_marked(out, &profile->frames.items[row.frame]);
		buf_putc(out, '\n');
		VEC_PUSH(&levels, list_callees(profile, outline, row.node, least));
	}
	return NULL;
}
