#include "stack/tables.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "binary/unwind/deduce.h"

/* One file may take three quarters of the room. */
enum { MAX_FILE_ROWS = MAX_TABLE_BLOCKS / 4 * 3 * BLOCK_ROWS, FUNCTIONS_PER_TURN = 256, RULE_MEMO = 1024 };

enum table_state { TABLE_ABSENT, TABLE_QUEUED, TABLE_LOADED, TABLE_REFUSED };

/* The block of each level that is being filled. */
struct build {
	size_t next_function;
	size_t rows[MAX_LEVELS];
	struct table_block blocks[MAX_LEVELS];
	uint32_t pending_offset; /* The latest row is held back, since the next may start at the same place. */
	uint16_t pending_rule;
	uint16_t last_rule;
};

struct file_state {
	struct image *image;
	enum table_state state;
	struct file_key key; /* Zero if the kernel could not tell. */
	uint32_t blocks[MAX_LEVELS];
	size_t deduced_count; /* How many of its deduced rules the kernel has. */
	struct build *build;
};

struct file_states VEC_OF(struct file_state *);

struct tables {
	struct image_watcher watcher;
	const struct stack_maps *maps;
	int identify;
	struct notices *notices;
	struct table files;	   /* From an image's id to its state. */
	struct file_states queue;  /* Worked on in turns, so that a small file does not wait for a large one. */
	struct file_states loaded; /* Oldest first. */
	struct table rule_indexes;
	uint16_t rule_memo[RULE_MEMO];
	struct row_list rows;
};

/* RULE_INDEX_COMPLEX if the rule is new, and there are `limit` already. */
static uint16_t intern_below(struct tables *tables, const struct unwind_rule *rule, size_t limit)
{
	struct unwind_rule *rules = tables->maps->shared->rules;
	uint64_t frame = (uint64_t)rule->cfa_offset << 32 ^ (uint32_t)rule->fp_offset << 8 ^ rule->cfa_register;
	uint16_t *memo = &tables->rule_memo[hash_mix(frame, rule->saved.places) % RULE_MEMO];
	if (memcmp(&rules[*memo], rule, sizeof(*rule)) == 0)
		return *memo;
	struct table_entry *entry = table_find(&tables->rule_indexes, rule, sizeof(*rule));
	if (!entry) {
		size_t index = tables->rule_indexes.entries.count + 1;
		if (index >= limit)
			return RULE_INDEX_COMPLEX;
		rules[index] = *rule;
		entry = table_insert(&tables->rule_indexes, rule, sizeof(*rule), NULL);
		entry->number = index;
	}
	return *memo = entry->number;
}

/* Few stacks need `saved`, so the rules that differ only in that may not crowd out the others. */
static uint16_t intern_rule(struct tables *tables, const struct unwind_rule *rule)
{
	if (rule->kind == RULE_UNKNOWN)
		return RULE_INDEX_UNKNOWN;
	uint16_t index = intern_below(tables, rule, MAX_RULES / 2);
	if (index != RULE_INDEX_COMPLEX)
		return index;
	struct unwind_rule bare = *rule;
	bare.saved = (struct saved_registers_rule){ 0 };
	return intern_below(tables, &bare, MAX_RULES);
}

/* The kernel's key for the file that dowse has mapped at `address`. */
static bool identify(const struct tables *tables, uint64_t address, struct file_key *out)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
	/* Another of our threads may be changing our mappings. */
	for (int attempt = 0; attempt < 8; attempt++) {
		if (bpf_prog_test_run_opts(tables->identify, &run) == 0 && run.retval == 0) {
			*out = tables->maps->shared->identified;
			return true;
		}
	}
	return false;
}

struct tables *tables_new(const struct stack_maps *maps, int identify_program, struct notices *notices)
{
	struct tables *tables = NEW(struct tables);
	tables->maps = maps;
	tables->identify = identify_program;
	tables->notices = notices;
	intern_rule(tables, &(struct unwind_rule){ .kind = RULE_COMPLEX });
	struct file_key own;
	if (!identify(tables, (uintptr_t)tables_new, &own) || !own.inode) {
		notice(notices, NOTICE_WARNING,
		       "cannot read this kernel's lists of mappings, so stacks are walked in user space, which is "
		       "slower");
		maps->shared->is_blind = true;
	}
	return tables;
}

void tables_free(struct tables *tables)
{
	if (!tables)
		return;
	TABLE_FOR (entry, &tables->files) {
		free(((struct file_state *)entry->pointer)->build);
		free(entry->pointer);
	}
	table_deinit(&tables->files);
	table_deinit(&tables->rule_indexes);
	vec_deinit(&tables->queue);
	vec_deinit(&tables->loaded);
	vec_deinit(&tables->rows);
	close(tables->identify);
	free(tables);
}

static struct file_state *state_of(struct tables *tables, struct image *image)
{
	struct table_entry *entry = table_insert(&tables->files, &image->id, sizeof(image->id), NULL);
	if (entry->pointer)
		return entry->pointer;
	struct file_state *file = entry->pointer = NEW(struct file_state);
	file->image = image;
	if (image->is_vdso)
		file->key.inode = VDSO_INODE;
	else if (image->elf && (!identify(tables, (uintptr_t)image->elf->bytes.start, &file->key) || !file->key.inode))
		file->state = TABLE_REFUSED;
	return file;
}

static void take_out(struct file_states *list, const struct file_state *file)
{
	size_t kept = 0;
	VEC_FOR (other, list)
		if (*other != file)
			list->items[kept++] = *other;
	list->count = kept;
}

static void unload(struct tables *tables, struct file_state *file)
{
	/* Two images can have one key, which is then the later one's. */
	struct file_table table;
	if (bpf_map_lookup_elem(tables->maps->fds[MAP_FILES], &file->key, &table) == 0 &&
	    (table.image == file->image->id || !table.image))
		bpf_map_delete_elem(tables->maps->fds[MAP_FILES], &file->key);
	take_out(&tables->loaded, file);
	for (unsigned level = 0; level < MAX_LEVELS; level++)
		while (file->blocks[level])
			bpf_map_delete_elem(tables->maps->fds[MAP_BLOCKS],
					    &(struct block_key){ file->image->id, level, --file->blocks[level] });
	file->state = TABLE_ABSENT;
}

/* When a map is full, the oldest table goes. If it is still in use, a late stack will ask for it again. */
static bool put(struct tables *tables, enum stack_map map, const void *key, const void *value)
{
	/* The kernel refills its small store of free elements in the background. */
	for (int retries = 16; bpf_map_update_elem(tables->maps->fds[map], key, value, BPF_ANY) != 0;) {
		if (errno == ENOMEM && retries--)
			continue;
		if (errno != E2BIG || !tables->loaded.count)
			return false;
		unload(tables, tables->loaded.items[0]);
	}
	return true;
}

static void refuse(struct tables *tables, struct file_state *file, const char *why)
{
	if (file->state == TABLE_REFUSED)
		return;
	notice(tables->notices, NOTICE_WARNING, "%s: %s, so its stacks are walked in user space, which is slower",
	       file->image->path, why);
	unload(tables, file);
	file->state = TABLE_REFUSED;
}

static void send_block(struct tables *tables, struct file_state *file, uint16_t level)
{
	struct block_key key = { file->image->id, level, file->blocks[level] };
	if (file->state == TABLE_REFUSED)
		return;
	if (put(tables, MAP_BLOCKS, &key, &file->build->blocks[level]))
		file->blocks[level]++;
	else
		refuse(tables, file, "the kernel has no room for its unwind table");
}

/* The first entry of a block is also an entry of the level above. */
static void add_entry(struct tables *tables, struct file_state *file, uint32_t offset, uint16_t rule)
{
	struct build *build = file->build;
	for (unsigned level = 0; level < MAX_LEVELS; level++) {
		size_t index = build->rows[level]++ % BLOCK_ROWS;
		struct table_block *block = &build->blocks[level];
		if (!index)
			memset(block->offsets, 0xff, sizeof(block->offsets));
		block->offsets[index] = offset;
		block->rules[index] = rule;
		if (index == BLOCK_ROWS - 1)
			send_block(tables, file, level);
		if (index)
			break;
	}
}

static void add_row(struct tables *tables, struct file_state *file, uint32_t offset, uint16_t rule)
{
	struct build *build = file->build;
	if (offset != build->pending_offset && (!build->rows[0] || build->pending_rule != build->last_rule)) {
		add_entry(tables, file, build->pending_offset, build->pending_rule);
		build->last_rule = build->pending_rule;
	}
	build->pending_offset = offset;
	build->pending_rule = rule;
}

static void publish(struct tables *tables, struct file_state *file)
{
	struct file_table table = { .image = file->image->id };
	add_row(tables, file, UINT32_MAX, RULE_INDEX_UNKNOWN);
	size_t rows;
	do {
		rows = file->build->rows[table.levels];
		if (rows % BLOCK_ROWS)
			send_block(tables, file, table.levels);
		table.levels++;
	} while (rows > BLOCK_ROWS);
	if (file->state == TABLE_REFUSED)
		return;
	if (!put(tables, MAP_FILES, &file->key, &table)) {
		refuse(tables, file, "the kernel has no room for its unwind table");
		return;
	}
	file->state = TABLE_LOADED;
	VEC_PUSH(&tables->loaded, file);
	notice(tables->notices, NOTICE_DETAIL, "loaded %zu unwind rows of %s", file->build->rows[0], file->image->path);
}

static void build_some(struct tables *tables, struct file_state *file)
{
	struct unwind_info *info = image_unwind_info(file->image);
	struct build *build = file->build;
	size_t count = unwind_function_count(info), end = MIN(count, build->next_function + FUNCTIONS_PER_TURN);
	while (build->next_function < end && build->rows[0] <= MAX_FILE_ROWS) {
		unwind_function_rows(info, build->next_function++, &tables->rows);
		VEC_FOR (row, &tables->rows)
			if (build->rows[0] <= MAX_FILE_ROWS)
				add_row(tables, file, row->offset, intern_rule(tables, &row->rule));
	}
	if (build->rows[0] > MAX_FILE_ROWS) {
		AUTO_FREE char *why = xasprintf("it has more unwind rows than the limit of %d", MAX_FILE_ROWS);
		refuse(tables, file, why);
	} else if (end == count) {
		publish(tables, file);
	}
	image_report_damage(file->image, tables->notices);
}

bool tables_build(struct tables *tables, uint64_t deadline)
{
	while (tables->queue.count && monotonic_ns() < deadline) {
		for (size_t i = tables->queue.count; i--;) {
			struct file_state *file = tables->queue.items[i];
			build_some(tables, file);
			if (file->state == TABLE_QUEUED)
				continue;
			free(TAKE(file->build));
			tables->queue.items[i] = tables->queue.items[--tables->queue.count];
		}
	}
	return tables->queue.count;
}

static uint64_t deduced_word(const struct file_state *file, const struct deduced_rule *deduced)
{
	return (uint64_t)file->image->id << 32 | deduced->offset | deduced->is_return * FRAME_WORD_RETURN;
}

static void send_deduced(struct tables *tables, struct file_state *file)
{
	const struct deductions *deductions = file->image->deductions;
	while (deductions && file->deduced_count < deductions->rules.count) {
		const struct deduced_rule *deduced = &deductions->rules.items[file->deduced_count++];
		uint64_t word = deduced_word(file, deduced);
		uint32_t rule = intern_rule(tables, &deduced->rule);
		/* If the map is full, this place stays on the late path. */
		if (deduced->offset <= UINT32_MAX)
			bpf_map_update_elem(tables->maps->fds[MAP_DEDUCED], &word, &rule, BPF_ANY);
	}
}

void tables_want(struct tables *tables, struct image *image)
{
	if (!image->elf || tables->maps->shared->is_blind)
		return;
	struct file_state *file = state_of(tables, image);
	send_deduced(tables, file);
	if (file->state != TABLE_ABSENT)
		return;
	file->state = TABLE_QUEUED;
	file->build = NEW(struct build);
	VEC_PUSH(&tables->queue, file);
}

bool tables_note_missing(struct tables *tables, const struct file_key *key, struct image *image)
{
	if (!image->elf) {
		struct file_table table = { .image = image->kind == IMAGE_JIT ? 0 : image->id };
		struct file_state *file = state_of(tables, image);
		/* A process can keep generated code in several files, whose entries then stay. */
		if (file->state == TABLE_LOADED && image->kind != IMAGE_JIT)
			unload(tables, file);
		take_out(&tables->loaded, file);
		file->key = *key;
		file->state = put(tables, MAP_FILES, key, &table) ? TABLE_LOADED : TABLE_ABSENT;
		if (file->state == TABLE_LOADED)
			VEC_PUSH(&tables->loaded, file);
		return true;
	}
	const struct file_state *file = state_of(tables, image);
	tables_want(tables, image);
	return !file->key.inode || (file->key.inode == key->inode && file->key.number == key->number);
}

void tables_note_copy(struct tables *tables, const struct copy_key *key, const struct mapping *copy)
{
	struct copied_code code = { 0 };
	if (copy) {
		uint64_t start = MAX(copy->start, key->start);
		code = (struct copied_code){
			.file = state_of(tables, copy->image)->key,
			.start = start,
			.end = MIN(copy->end, key->end),
			.offset = copy->offset + (start - copy->start),
		};
		tables_want(tables, copy->image);
	}
	/* Without an answer, the mapping stays on the late path. */
	if (!copy || code.file.inode)
		bpf_map_update_elem(tables->maps->fds[MAP_COPIES], key, &code, BPF_ANY);
}

static void forget(struct image_watcher *watcher, struct image *image)
{
	struct tables *tables = CONTAINER_OF(watcher, struct tables, watcher);
	struct table_entry *entry = table_find(&tables->files, &image->id, sizeof(image->id));
	if (!entry)
		return;
	struct file_state *file = entry->pointer;
	table_remove(&tables->files, entry);
	take_out(&tables->queue, file);
	unload(tables, file);
	for (size_t i = 0; i < file->deduced_count; i++)
		bpf_map_delete_elem(tables->maps->fds[MAP_DEDUCED],
				    &(uint64_t){ deduced_word(file, &image->deductions->rules.items[i]) });
	free(file->build);
	free(file);
}

struct image_watcher *tables_watcher(struct tables *tables)
{
	tables->watcher.forget = forget;
	return &tables->watcher;
}
