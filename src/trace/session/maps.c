#include "trace/session/maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "abi/dynamic.h"
#include "base/text.h"
#include "system/kernel/cpus.h"

enum {
	KB = 1024,
	MB = 1024 * KB,
	/* The verifier follows offsets below 512 MB. */
	LARGEST_ARRAY = 256 * MB,
	LARGEST_RING = 1024 * MB,
	/* Many CPUs alone do not make the ring larger than this. */
	LARGEST_SCALED_RING = 256 * MB,
	SMALLEST_BUFFER = 64 * KB,
	/* For firings that are preempted or asleep: as many as fit in the budget, within these bounds. */
	POOL_BUDGET = MB,
	SMALLEST_POOL = 16,
	LARGEST_POOL = 4096,
	/* The runtime reads a few words from a masked offset without asking how many are left. */
	SMALL_READ = 256,
	MOST_CPU_CLOCKS = 16384,
	DEFAULT_AGGREGATE_HALF = 2 * MB,
	MOST_AGGREGATE_PAGES = 1 << 22,
	PAGES_TO_A_CHAIN_PAGE = 128,
};

struct error *shared_array_init(struct shared_array *array, const char *name, uint64_t size, uint64_t slack)
{
	uint64_t span = power_of_two_above(size);
	size_t total = align_up(span + slack + SMALL_READ, sysconf(_SC_PAGESIZE));
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	AUTO_CLOSE int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), total, 1, &options);
	void *data = fd < 0 ? MAP_FAILED : mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (data == MAP_FAILED)
		return error_errno(errno, "failed to create %zu KB of BPF memory", total / KB);
	*array = (struct shared_array){ take_fd(&fd), data, total, span - 1 };
	return NULL;
}

void shared_array_deinit(struct shared_array *array)
{
	if (!array->data)
		return;
	munmap(TAKE(array->data), array->size);
	close(array->fd);
}

static uint64_t take(uint64_t *end, uint64_t size)
{
	uint64_t start = align_up(*end, CACHE_LINE);
	*end = start + size;
	return start;
}

/* Returns the size of the memory map. */
static uint64_t lay_out_memory(struct layout *layout, const struct compiled_script *script,
			       const struct d_options *options, bool is_brief)
{
	layout->frame_size = script->frame_size;
	layout->token_offset = take(&layout->frame_size, layout->strsize);
	layout->scratch_size = script->scratch_size;
	layout->scratch_offset = take(&layout->frame_size, layout->scratch_size);
	layout->frame_size = align_up(layout->frame_size, CACHE_LINE);

	uint64_t end = script->globals_end + script->literals.size;
	uint64_t most_zeroed = MAX(script->largest_value, layout->scratch_size);
	layout->globals_end = script->globals_end;
	layout->drops_offset = take(&end, layout->cpu_count * sizeof(struct drop_counts));
	if (layout->online_count < layout->cpu_count)
		layout->cpu_indexes_offset = take(&end, layout->cpu_count * sizeof(uint16_t));
	layout->zeros_offset = take(&end, MAX(most_zeroed, AGGREGATE_PAGE_SIZE));
	if (script->has_thread_locals)
		layout->searches_offset = take(&end, (layout->cpu_count + 1) * sizeof(struct thread_search));

	/* A record here has a longer header than DTrace's, and words for ints, so the same ones need more room. */
	layout->nspec = options->nspec;
	layout->specsize = script->speculates ? align_up(MIN(options->specsize.value, LARGEST_ARRAY), 8) * 2 : 0;
	layout->speculations_offset = take(&end, layout->nspec * (sizeof(struct speculation) + layout->specsize));
	layout->largest_copy = MAX(MAX(most_zeroed, layout->frame_size), sizeof(struct speculation) + layout->specsize);

	layout->frames_offset = take(&end, layout->online_count * FRAMES_PER_CPU * layout->frame_size);
	uint64_t least = end + (is_brief ? 1 : SMALLEST_POOL) * layout->frame_size;
	uint64_t size = power_of_two_above(MAX(least, is_brief ? 0 : POOL_BUDGET));
	layout->pool_size = MIN((size - end) / layout->frame_size, LARGEST_POOL);
	return size;
}

/* DTrace's sizes are for each CPU. These buffers are shared, and emptied on demand, so they grow more slowly. */
static uint64_t shared_size(uint64_t size, uint64_t cpu_count, uint64_t largest)
{
	return MIN(MIN(size, largest) * ((cpu_count + 3) / 4), largest);
}

static void lay_out_buffers(struct layout *layout, const struct compiled_script *script,
			    const struct d_options *options, bool is_brief)
{
	uint64_t all_records = layout->nspec * layout->specsize;
	VEC_FOR (clause, &script->clauses)
		all_records += clause->record_size + 2 * sizeof(struct record_header);
	uint64_t largest = MIN(MAX(options->bufsize.value, (uint64_t)LARGEST_SCALED_RING), LARGEST_RING);
	uint64_t ring_size = is_brief ? 0 : shared_size(options->bufsize.value, layout->online_count, largest);
	layout->ring_size =
		power_of_two_above(MAX(MAX(ring_size, MIN(4 * all_records, LARGEST_RING)), SMALLEST_BUFFER));
}

/* The code for pages takes a millisecond to load, so a script that cannot need them goes without. */
static bool may_have_many_entries(const struct program *program)
{
	VEC_FOR (aggregation, &program->aggregations) {
		enum aggregation_kind kind = (*aggregation)->kind;
		if ((*aggregation)->keys.count || kind == AGGREGATE_PERCENTILE || kind > AGGREGATE_QUANTIZE)
			return true;
	}
	return false;
}

static void lay_out_aggregates(struct layout *layout, const struct compiled_script *script,
			       const struct d_options *options, bool is_brief)
{
	uint64_t set_aside = options->aggsize.is_set ? options->aggsize.value : DEFAULT_AGGREGATE_HALF;
	uint64_t half = shared_size(set_aside, layout->online_count, LARGEST_ARRAY / 2);
	if (is_brief && !options->aggsize.is_set)
		half /= 4;
	if (!is_brief && options->aggsize.value > half && may_have_many_entries(script->script.program)) {
		layout->page_limit = MIN(options->aggsize.value / (4 * KB), MOST_AGGREGATE_PAGES);
		layout->chain_pages = layout->page_limit / PAGES_TO_A_CHAIN_PAGE;
	}
	uint64_t total = power_of_two_above(MAX(2 * half, SMALLEST_BUFFER));
	layout->chain_count = total / 512;
	layout->halves_offset = 2 * layout->chain_count * sizeof(uint32_t);
	layout->half_capacity = MIN(align_up(half, CACHE_LINE), (total - layout->halves_offset) / 2);
	layout->has_long_keys = script->largest_key > SHORT_KEY_SIZE;
}

int maps_fd(const struct maps *maps, const char *symbol)
{
	const struct table_entry *entry = table_find(&maps->others, symbol, strlen(symbol));
	return entry ? (int)entry->number : -1;
}

static struct error *create(struct maps *maps, const char *symbol, enum bpf_map_type type, uint32_t key_size,
			    uint32_t value_size, uint32_t capacity)
{
	int fd = bpf_map_create(type, symbol, key_size, value_size, capacity, NULL);
	if (fd < 0)
		return error_errno(errno, "failed to create the BPF map %s", symbol);
	table_insert(&maps->others, symbol, strlen(symbol), NULL)->number = fd;
	return NULL;
}

static struct error *create_aggregate_pages(struct maps *maps, const char *symbol)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	int fd = bpf_map_create(BPF_MAP_TYPE_HASH, symbol, sizeof(uint32_t), AGGREGATE_PAGE_SIZE,
				MAX(maps->layout.page_limit, 1), &options);
	if (fd < 0)
		return error_errno(errno, "failed to create the BPF map %s", symbol);
	table_insert(&maps->others, symbol, strlen(symbol), NULL)->number = fd;
	return NULL;
}

/* Does nothing for a name that is no map's. */
static struct error *create_on_demand(struct maps *maps, const char *name)
{
	if (text_equal(name, "aggregate_pages"))
		return create_aggregate_pages(maps, name);
	if (text_equal(name, "cpu_clocks"))
		return create(maps, name, BPF_MAP_TYPE_LRU_HASH, 8, 16, MOST_CPU_CLOCKS);
	return NULL;
}

static struct error *resolve_aggregates(struct maps *maps, const char *name, struct link_value *out)
{
	const struct layout *layout = &maps->layout;
	if (!maps->aggregates.data)
		TRY(shared_array_init(&maps->aggregates, "aggregates",
				      layout->halves_offset + 2 * layout->half_capacity, layout->largest_copy));
	*out = text_equal(name, "aggregates") ? link_map_value(maps->aggregates.fd, 0)
					      : link_constant(maps->aggregates.mask);
	return NULL;
}

#define FIELD(name)                                                                                                    \
	{                                                                                                              \
#name, offsetof(struct layout, name)                                                                   \
	}

static const struct {
	const char *name;
	size_t offset;
} constants[] = {
	FIELD(strsize),		FIELD(online_count),	    FIELD(only_cpu_plus_one), FIELD(largest_copy),
	FIELD(globals_end),	FIELD(drops_offset),	    FIELD(zeros_offset),      FIELD(nspec),
	FIELD(specsize),	FIELD(speculations_offset), FIELD(frames_offset),     FIELD(frame_size),
	FIELD(pool_size),	FIELD(token_offset),	    FIELD(scratch_offset),    FIELD(scratch_size),
	FIELD(ring_size),	FIELD(chain_count),	    FIELD(halves_offset),     FIELD(half_capacity),
	FIELD(has_long_keys),	FIELD(page_limit),	    FIELD(chain_pages),	      FIELD(cpu_indexes_offset),
	FIELD(searches_offset),
};

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	struct maps *maps = CONTAINER_OF(resolver, struct maps, resolver);
	if (text_equal(name, "memory") || text_equal(name, "memory_mask")) {
		*out = text_equal(name, "memory") ? link_map_value(maps->memory.fd, 0)
						  : link_constant(maps->memory.mask);
		return NULL;
	}
	if (text_equal(name, "zero_page")) {
		*out = link_map_value(maps->memory.fd, maps->layout.zeros_offset);
		return NULL;
	}
	if (text_equal(name, "aggregates") || text_equal(name, "aggregates_mask"))
		return resolve_aggregates(maps, name, out);
	for (size_t i = 0; i < ARRAY_LEN(constants); i++) {
		if (text_equal(name, constants[i].name)) {
			*out = link_constant(*(uint64_t *)((char *)&maps->layout + constants[i].offset));
			return NULL;
		}
	}
	if (maps->dynamic)
		dynamic_space_resolve(maps->dynamic, name, out);
	if (maps_fd(maps, name) < 0)
		TRY(create_on_demand(maps, name));
	if (maps_fd(maps, name) >= 0)
		*out = link_map(maps_fd(maps, name));
	return NULL;
}

static struct error *check_online(const struct int_list *online, int wanted)
{
	VEC_FOR (cpu, online) {
		if (*cpu == wanted)
			return NULL;
	}
	return error_new("the cpu option names CPU %d, which is not online", wanted);
}

struct error *maps_init(struct maps *maps, const struct compiled_script *script, const struct d_options *options,
			bool is_brief)
{
	size_t cpu_count;
	AUTO_VEC struct int_list online = { 0 };
	TRY(possible_cpus(&cpu_count));
	TRY(online_cpus(&online));
	if (options->cpu != ALL_CPUS)
		TRY(check_online(&online, options->cpu));
	*maps = (struct maps){ .resolver.resolve = resolve, .script = script, .is_brief = is_brief };
	struct layout *layout = &maps->layout;
	layout->strsize = type_size(script->script.program->string);
	layout->cpu_count = cpu_count;
	layout->online_count = online.count;
	layout->only_cpu_plus_one = options->cpu + 1;

	uint64_t size = lay_out_memory(layout, script, options, is_brief);
	if (size > LARGEST_ARRAY)
		return error_hint(error_new("variables, speculations and scratch space would take over %d MB",
					    LARGEST_ARRAY / MB),
				  "lower nspec, specsize, scratchsize or strsize");
	lay_out_buffers(layout, script, options, is_brief);
	lay_out_aggregates(layout, script, options, is_brief);
	TRY(shared_array_init(&maps->memory, "memory", size, layout->largest_copy));
	maps_control(maps)->aggregate_swaps = FIRST_SWAP;
	if (layout->cpu_indexes_offset)
		index_cpus(&online, (uint16_t *)(maps->memory.data + layout->cpu_indexes_offset), cpu_count);
	if (script->literals.size)
		memcpy(maps->memory.data + script->globals_end, script->literals.data, script->literals.size);
	const struct dynamic_options dynamic = {
		.script = script, .size = options->dynvarsize, .cpu_count = online.count, .is_brief = is_brief
	};
	if (script->largest_entry)
		TRY(dynamic_space_open(&dynamic, &maps->dynamic));
	return error_wrap(create(maps, "ring", BPF_MAP_TYPE_RINGBUF, 0, 0, layout->ring_size),
			  "bufsize may be too large");
}

void maps_deinit(struct maps *maps)
{
	dynamic_space_close(TAKE(maps->dynamic));
	shared_array_deinit(&maps->memory);
	shared_array_deinit(&maps->aggregates);
	TABLE_FOR (entry, &maps->others)
		close((int)entry->number);
	table_deinit(&maps->others);
}
