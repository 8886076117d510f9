/*
 * A comparison matches frames by name, but two builds of a program are often app-old and app-new. That name is the
 * first frame of every stack, and is in the name of every function that has no symbol.
 */
#include "profile/renames.h"

#include "base/map.h"
#include "base/text.h"

/* One bit for each. Lighter threads than these stay unmatched. */
enum { MOST_THREADS = 64 };
/* The kernel cuts a program's name to this. */
enum { THREAD_NAME_LENGTH = 15 };

DEFINE_MAP(name_bits, const char *, uint64_t, map_hash_string, map_equal_string);

struct thread {
	uint32_t node;
	const char *name;
	double weight;
	bool is_heaviest;
	double shared[MOST_THREADS]; /* The weight of the stacks whose every function that thread of the other side has.
				      */
};

struct side {
	const struct profile *profile;
	struct arena arena;
	const char **names;	    /* By frame, as the newer profile spells them. */
	struct name_bits roots;	    /* The nodes of first frames. */
	struct name_bits modules;   /* 1 for a program, of those that frames are named for. */
	VEC(struct thread) threads; /* Those that the other side lacks. */
	struct name_bits functions; /* Which of those have each. */
};

static void side_deinit(struct side *side)
{
	arena_deinit(&side->arena);
	name_bits_deinit(&side->roots);
	name_bits_deinit(&side->modules);
	vec_deinit(&side->threads);
	name_bits_deinit(&side->functions);
}

/* The module in app`0x1a0, [app] or a bare app, or NULL. `*offset` is where it starts in the name. */
static const char *module_in_name(struct arena *arena, const struct frame *frame, size_t *offset)
{
	const char *name = frame->name;
	const char *quote = strstr(name, "`0x");
	*offset = !quote && name[0] == '[';
	if (frame->kind != FRAME_USER)
		return NULL;
	if (quote)
		return arena_strndup(arena, name, quote - name);
	if (*offset && text_ends_with(name, "]"))
		return arena_strndup(arena, name + 1, strlen(name) - 2);
	return *name && text_equal(name, path_basename(frame->module)) ? name : NULL;
}

static bool is_program(struct side *side, const char *module)
{
	VEC_FOR (known, &side->profile->modules) {
		if (known->is_main && text_equal(path_basename(known->path), module))
			return true;
	}
	/* --tid adds a dash and ids. */
	size_t length = strnlen(module, THREAD_NAME_LENGTH);
	MAP_FOR (root, &side->roots) {
		if (strncmp(root->key, module, length) == 0 && strchr("-", root->key[length]))
			return true;
	}
	return false;
}

static void side_init(struct side *side, const struct profile *profile)
{
	*side = (struct side){ .profile = profile };
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		if (profile->nodes.items[node].parent == PROFILE_ROOT)
			name_bits_insert(&side->roots, profile_node_frame(profile, node)->name, NULL)->value = node;
	}
	side->names = ARENA_ARRAY(&side->arena, const char *, profile->frames.count);
	for (size_t i = 0; i < profile->frames.count; i++) {
		size_t offset;
		const char *module = module_in_name(&side->arena, &profile->frames.items[i], &offset);
		if (module && !name_bits_find(&side->modules, module))
			name_bits_insert(&side->modules, module, NULL)->value = is_program(side, module);
		side->names[i] = profile->frames.items[i].name;
	}
}

/* Programs are alike, and so are libz.so.1.2 and libz.so.1.3. */
static bool are_alike(const struct name_bits_entry *a, const struct name_bits_entry *b)
{
	const char *suffix = strstr(a->key, ".so.");
	return suffix ? strncmp(a->key, b->key, suffix - a->key + strlen(".so.")) == 0 : a->value && b->value;
}

/* The one module like `module` that only `side` has, or NULL. */
static const struct name_bits_entry *sole_match(const struct name_bits_entry *module, struct side *side,
						struct side *other)
{
	const struct name_bits_entry *found = NULL;
	MAP_FOR (candidate, &side->modules) {
		if (!are_alike(module, candidate) || name_bits_find(&other->modules, candidate->key))
			continue;
		if (found)
			return NULL;
		found = candidate;
	}
	return found;
}

static void rename_module(struct renames *renames, struct side *older, struct profile *after, const char *from,
			  const char *to)
{
	for (size_t i = 0; i < older->profile->frames.count; i++) {
		struct frame frame = older->profile->frames.items[i];
		size_t offset;
		const char *module = module_in_name(&older->arena, &frame, &offset);
		if (!module || !text_equal(module, from))
			continue;
		frame.name = older->names[i] = arena_printf(&older->arena, "%.*s%s%s", (int)offset, frame.name, to,
							    frame.name + offset + strlen(from));
		frame.mapping = 0;
		renames->frames[i] = profile_frame(after, &frame);
	}
}

static void match_modules(struct renames *renames, struct side *older, struct side *newer, struct profile *after,
			  struct notices *notices)
{
	MAP_FOR (module, &older->modules) {
		const struct name_bits_entry *match =
			name_bits_find(&newer->modules, module->key) ? NULL : sole_match(module, newer, older);
		if (!match || sole_match(match, older, newer) != module)
			continue;
		notice(notices, NOTICE_INFO, "comparing the module %s with %s", module->key, match->key);
		rename_module(renames, older, after, module->key, match->key);
	}
}

/* Folded text does not mark a thread, but no function comes before these. */
static bool starts_threads(const char *name)
{
	static const char *const names[] = {
		"_start",	"start",	  "main",	  "__libc_start_main", "__libc_start_call_main",
		"clone",	"__clone",	  "clone3",	  "__clone3",	       "start_thread",
		"thread_start", "runtime.goexit", "runtime.main", "[truncated]"
	};
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (text_equal(name, names[i]))
			return true;
	}
	return false;
}

static int compare_heaviest_first(const void *left, const void *right)
{
	const struct thread *a = left;
	const struct thread *b = right;
	return COMPARE(b->weight, a->weight) ?: strcmp(a->name, b->name);
}

static bool is_thread(struct side *side, const struct outline_node *outline, uint32_t node)
{
	const struct frame *frame = profile_node_frame(side->profile, node);
	if (frame->kind == FRAME_THREAD)
		return true;
	for (uint32_t child = outline[node].first_child; child != PROFILE_ROOT; child = outline[child].next_sibling) {
		const struct frame *callee = profile_node_frame(side->profile, child);
		size_t offset;
		const char *module = module_in_name(&side->arena, callee, &offset);
		if (starts_threads(callee->name) || (module && text_starts_with(module, frame->name)))
			return !starts_threads(frame->name);
	}
	return false;
}

static void list_unmatched_threads(struct side *side, struct side *other)
{
	AUTO_FREE struct outline_node *outline = profile_outline(side->profile);
	double most = 0;
	for (uint32_t node = outline[PROFILE_ROOT].first_child; node != PROFILE_ROOT;
	     node = outline[node].next_sibling) {
		const char *name = profile_node_frame(side->profile, node)->name;
		most = MAX(most, outline[node].total.weight);
		if (!name_bits_find(&other->roots, name) && is_thread(side, outline, node))
			VEC_PUSH(&side->threads, { .node = node, .name = name, .weight = outline[node].total.weight });
	}
	VEC_SORT(&side->threads, compare_heaviest_first);
	side->threads.count = MIN(side->threads.count, MOST_THREADS);
	if (side->threads.count)
		side->threads.items[0].is_heaviest = side->threads.items[0].weight == most;
}

/* For each node, its place among the unmatched threads plus one, or 0. To be freed. */
static uint8_t *find_owners(const struct side *side)
{
	uint8_t *owners = xcalloc(side->profile->nodes.count, sizeof(*owners));
	for (size_t i = 0; i < side->threads.count; i++)
		owners[side->threads.items[i].node] = i + 1;
	for (uint32_t node = 1; node < side->profile->nodes.count; node++)
		owners[node] = owners[node] ?: owners[side->profile->nodes.items[node].parent];
	return owners;
}

static void list_functions(struct side *side)
{
	AUTO_FREE uint8_t *owners = find_owners(side);
	for (uint32_t i = 1; i < side->profile->nodes.count; i++) {
		const struct profile_node *node = &side->profile->nodes.items[i];
		if (owners[node->parent])
			name_bits_insert(&side->functions, side->names[node->frame], NULL)->value |= UINT64_C(1)
												     << (owners[i] - 1);
	}
}

static void measure_sharing(struct side *side, struct side *other)
{
	AUTO_FREE uint8_t *owners = find_owners(side);
	AUTO_FREE uint64_t *lacking = xcalloc(side->profile->nodes.count, sizeof(*lacking));
	for (uint32_t i = 1; i < side->profile->nodes.count; i++) {
		const struct profile_node *node = &side->profile->nodes.items[i];
		if (!owners[node->parent])
			continue;
		const struct name_bits_entry *having = name_bits_find(&other->functions, side->names[node->frame]);
		lacking[i] = lacking[node->parent] | ~(having ? having->value : 0);
		for (uint64_t bits = ~lacking[i]; bits; bits &= bits - 1)
			side->threads.items[owners[i] - 1].shared[__builtin_ctzll(bits)] += node->weight;
	}
}

/*
 * Two threads are one if most stacks of either could be the other's. The heaviest of each profile are what the user
 * came to compare, however much has changed. 0 means that they differ.
 */
static double likeness(const struct side *older, size_t i, const struct side *newer, size_t j)
{
	const struct thread *a = &older->threads.items[i];
	const struct thread *b = &newer->threads.items[j];
	double forwards = a->shared[j] / a->weight;
	double backwards = b->shared[i] / b->weight;
	if (MAX(forwards, backwards) >= 0.5)
		return 1 + forwards + backwards;
	return a->is_heaviest && b->is_heaviest;
}

static void match_threads(struct renames *renames, struct side *older, struct side *newer, struct notices *notices)
{
	for (uint64_t taken = 0;;) {
		double best = 0;
		size_t best_old = 0;
		size_t best_new = 0;
		for (size_t i = 0; i < older->threads.count; i++) {
			for (size_t j = 0; j < newer->threads.count && !renames->threads[older->threads.items[i].node];
			     j++) {
				if (!(taken >> j & 1) && likeness(older, i, newer, j) > best)
					best = likeness(older, best_old = i, newer, best_new = j);
			}
		}
		if (best == 0)
			return;
		taken |= UINT64_C(1) << best_new;
		renames->threads[older->threads.items[best_old].node] = newer->threads.items[best_new].node;
		notice(notices, NOTICE_INFO, "comparing the thread %s with %s", older->threads.items[best_old].name,
		       newer->threads.items[best_new].name);
	}
}

/* A thread is a plain frame in folded text, and so differs from itself in any other format. */
static void match_marked_with_plain(struct renames *renames, struct side *older, struct side *newer)
{
	MAP_FOR (root, &older->roots) {
		const struct name_bits_entry *match = name_bits_find(&newer->roots, root->key);
		if (match && (profile_node_frame(older->profile, root->value)->kind == FRAME_THREAD) !=
				     (profile_node_frame(newer->profile, match->value)->kind == FRAME_THREAD))
			renames->threads[root->value] = match->value;
	}
}

void renames_find(struct renames *renames, const struct profile *before, struct profile *after, struct notices *notices)
{
	renames->frames = xcalloc(before->frames.count, sizeof(*renames->frames));
	renames->threads = xcalloc(before->nodes.count, sizeof(*renames->threads));
	AUTO(side_deinit) struct side older;
	AUTO(side_deinit) struct side newer;
	side_init(&older, before);
	side_init(&newer, after);
	match_modules(renames, &older, &newer, after, notices);
	match_marked_with_plain(renames, &older, &newer);

	list_unmatched_threads(&older, &newer);
	list_unmatched_threads(&newer, &older);
	list_functions(&older);
	list_functions(&newer);
	measure_sharing(&older, &newer);
	measure_sharing(&newer, &older);
	match_threads(renames, &older, &newer, notices);
}

void renames_deinit(struct renames *renames)
{
	free(renames->frames);
	free(renames->threads);
}
