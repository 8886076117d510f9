#include "trace/provider/async/chains.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/uio.h>

#include "abi/awaits.h"
#include "base/text.h"
#include "binary/future/compile.h"
#include "trace/session/maps.h"

struct module_compiler {
	struct dwarf_index *dwarf;
	struct future_compiler *compiler;
};

struct chains {
	struct future_table table;
	VEC(struct module_compiler) compilers;
	struct arena arena;
	struct table known; /* From an id to its struct await_frames. */

	struct shared_array rows;
	size_t shared_row_count;
	struct shared_array walks;
	int published; /* The map in which BPF leaves each new chain, or -1. */
};

struct chains *chains_new(void)
{
	struct chains *chains = NEW(struct chains);
	future_table_init(&chains->table);
	chains->published = -1;
	return chains;
}

void chains_free(struct chains *chains)
{
	if (!chains)
		return;
	VEC_FOR (module, &chains->compilers)
		future_compiler_free(module->compiler);
	vec_deinit(&chains->compilers);
	future_table_deinit(&chains->table);
	table_deinit(&chains->known);
	arena_deinit(&chains->arena);
	shared_array_deinit(&chains->rows);
	shared_array_deinit(&chains->walks);
	if (chains->published >= 0)
		close(chains->published);
	free(chains);
}

static struct future_compiler *compiler_of(struct chains *chains, struct dwarf_index *dwarf)
{
	VEC_FOR (module, &chains->compilers) {
		if (module->dwarf == dwarf)
			return module->compiler;
	}
	struct module_compiler added = { .dwarf = dwarf, .compiler = future_compiler_new(&chains->table, dwarf) };
	return VEC_PUSH(&chains->compilers, added)->compiler;
}

uint32_t chains_add_future(struct chains *chains, struct dwarf_index *dwarf, Dwarf_Die *type)
{
	return future_compile(compiler_of(chains, dwarf), type);
}

const char *chains_future_name(struct chains *chains, struct dwarf_index *dwarf, Dwarf_Die *type)
{
	AUTO_FREE char *name = future_type_name(compiler_of(chains, dwarf), type);
	return arena_strdup(&chains->arena, name);
}

/* Rows do not change once they are compiled, so a program that has a smaller array can keep it. */
static struct error *share_rows(struct chains *chains)
{
	const struct await_rows *rows = &chains->table.rows;
	const size_t size = rows->count * sizeof(*rows->items);
	if (!chains->rows.data || size > chains->rows.mask + 1) {
		shared_array_deinit(&chains->rows);
		chains->shared_row_count = 0;
		TRY(shared_array_init(&chains->rows, "awaits_rows", size, 0));
	}
	for (size_t *i = &chains->shared_row_count; *i < rows->count; ++*i)
		((struct await_row *)chains->rows.data)[*i] = rows->items[*i];
	return NULL;
}

static struct error *open_published(struct chains *chains)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	if (chains->published < 0)
		chains->published = bpf_map_create(BPF_MAP_TYPE_HASH, "awaits_chains", sizeof(uint64_t),
						   sizeof(struct await_chain), AWAIT_CHAINS, &options);
	return chains->published < 0 ? error_errno(errno, "failed to create the map for chains of awaits") : NULL;
}

struct error *chains_resolve(struct chains *chains, const char *name, struct link_value *out)
{
	if (text_equal(name, "awaits_rows")) {
		TRY(share_rows(chains));
		*out = link_map_value(chains->rows.fd, 0);
	} else if (text_equal(name, "awaits_rows_mask")) {
		TRY(share_rows(chains));
		*out = link_constant(chains->rows.mask);
	} else if (text_equal(name, "awaits_walks")) {
		if (!chains->walks.data)
			TRY(shared_array_init(&chains->walks, name, (uint64_t)AWAIT_WALKS * AWAIT_WALK_SIZE, 0));
		*out = link_map_value(chains->walks.fd, 0);
	} else if (text_equal(name, "awaits_chains")) {
		TRY(open_published(chains));
		*out = link_map(chains->published);
	}
	return NULL;
}

static void add_mark(struct chains *chains, struct await_frames *frames, const char *mark, uint32_t depth)
{
	ARENA_PUSH(&chains->arena, frames, (struct await_frame){ .kind = AWAIT_MARK, .name = mark, .depth = depth });
}

static struct future_frame *frame_of(struct chains *chains, const struct await_chain *chain, size_t node)
{
	const size_t number = chain->nodes[node] >> 8;
	return &chains->table.frames.items[number < chains->table.frames.count ? number : MARK_IMPOSSIBLE];
}

/* Adds what is below a node. The mark for branches that were left out comes after the others. */
static void add_branches(struct chains *chains, const struct await_chain *chain, size_t parent, uint32_t depth,
			 struct await_frames *out)
{
	const size_t start = out->count;
	for (int is_more = 0; is_more <= 1; is_more++) {
		for (size_t node = parent + 1; node < MIN(chain->count, AWAIT_NODES); node++) {
			if ((uint8_t)chain->nodes[node] != parent || (chain->nodes[node] >> 8 == ROW_MORE) != is_more)
				continue;
			if (out->count > start)
				add_mark(chains, out,
					 arena_printf(&chains->arena, "[also in %s]",
						      parent ? frame_of(chains, chain, parent)->name : "the task"),
					 depth);
			struct future_frame *frame = frame_of(chains, chain, node);
			const char *file = frame->line ? dwarf_index_declared_in(frame->dwarf, &frame->place) : NULL;
			ARENA_PUSH(&chains->arena, out,
				   (struct await_frame){ .kind = frame->kind,
							 .name = frame->name,
							 .file = file,
							 .line = frame->line,
							 .depth = depth });
			add_branches(chains, chain, node, depth + 1, out);
		}
	}
}

static const struct await_frames *learn(struct chains *chains, uint64_t id, const struct await_chain *chain)
{
	struct table_entry *entry = table_insert(&chains->known, &id, sizeof(id), NULL);
	if (!entry->pointer) {
		struct await_frames *frames = entry->pointer = ARENA_NEW(&chains->arena, struct await_frames);
		add_branches(chains, chain, 0, 0, frames);
		if (chain->is_cut || !frames->count)
			add_mark(chains, frames, chain->is_cut ? "[too long to follow]" : "[not followed]",
				 frames->count ? VEC_LAST(frames)->depth + 1 : 0);
	}
	return entry->pointer;
}

void chains_frames(struct chains *chains, uint64_t id, struct await_frames *out)
{
	const struct table_entry *entry = table_find(&chains->known, &id, sizeof(id));
	const struct await_frames *frames = entry ? entry->pointer : NULL;
	struct await_chain chain;
	if (!frames && chains->published >= 0 && bpf_map_lookup_elem(chains->published, &id, &chain) == 0)
		frames = learn(chains, id, &chain);
	if (!frames) {
		const char *mark = id == CHAIN_TOO_MANY ? "[too many chains]" : "[not followed]";
		VEC_PUSH(out, (struct await_frame){ .kind = AWAIT_MARK, .name = mark });
		return;
	}
	VEC_FOR (frame, frames)
		VEC_PUSH(out, *frame);
}

struct await_memory {
	pid_t pid;
	const struct await_rows *rows;
};

AWAIT_INLINE bool await_read(struct await_memory *memory, uint64_t address, uint64_t size, uint64_t *out)
{
	const struct iovec ours = { .iov_base = out, .iov_len = size };
	const struct iovec theirs = { .iov_base = (void *)address, .iov_len = size };
	return process_vm_readv(memory->pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

AWAIT_INLINE const struct await_row *await_row_at(struct await_memory *memory, uint64_t number)
{
	return &memory->rows->items[number < memory->rows->count ? number : ROW_NOTHING];
}

AWAIT_INLINE uint64_t await_index(uint64_t index, UNUSED uint64_t count)
{
	return index;
}

uint64_t chains_walk_process(struct chains *chains, pid_t pid, uint32_t row, uint64_t future, uint64_t bias)
{
	struct await_memory memory = { .pid = pid, .rows = &chains->table.rows };
	struct await_walk walk = { 0 };
	await_begin(&walk, row, future, bias);
	for (int steps = 0; steps < AWAIT_STEPS && await_step(&memory, &walk);)
		steps++;
	const uint64_t id = await_id(&walk);
	if (chains->known.entries.count >= 2UL * AWAIT_CHAINS && !table_find(&chains->known, &id, sizeof(id)))
		return CHAIN_TOO_MANY;
	learn(chains, id, &walk.chain);
	return id;
}
