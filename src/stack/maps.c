#include "stack/maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "abi/fbt.h"
#include "base/text.h"
#include "system/kernel/cpus.h"

enum { MAX_DEDUCED_RULES = 1 << 15, MAX_COPIES = 1 << 11 };
/* A walk can be interrupted by one other on its CPU. In a uprobe it can be preempted too, by any number. */
enum { SPARE_SCRATCH_SIZE = 1 << 20 };

static const char *const names[STACK_MAP_COUNT] = {
	[MAP_SHARED_STATE] = "stack_shared", [MAP_SCRATCH] = "stack_scratch", [MAP_RING] = "stack_ring",
	[MAP_FILES] = "stack_files",	     [MAP_BLOCKS] = "stack_blocks",   [MAP_DEDUCED] = "stack_deduced",
	[MAP_COPIES] = "stack_copies",
};

static struct error *create_maps(struct stack_maps *maps)
{
	size_t scratch_size = sizeof(struct stack_scratch) + 8 * maps->capacity;
	AUTO_VEC struct int_list online = { 0 };
	TRY(online_cpus(&online));
	maps->slots = 2 * online.count + SPARE_SCRATCH_SIZE / scratch_size;
	const struct {
		enum bpf_map_type type;
		uint32_t key_size, value_size, count, flags;
	} shapes[STACK_MAP_COUNT] = {
		[MAP_SHARED_STATE] = { BPF_MAP_TYPE_ARRAY, 4, sizeof(struct stack_shared), 1, BPF_F_MMAPABLE },
		[MAP_SCRATCH] = { BPF_MAP_TYPE_ARRAY, 4, scratch_size, maps->slots },
		[MAP_RING] = { BPF_MAP_TYPE_RINGBUF, 0, 0, maps->ring_size },
		[MAP_FILES] = { BPF_MAP_TYPE_HASH, sizeof(struct file_key), sizeof(struct file_table), MAX_TABLE_FILES,
				BPF_F_NO_PREALLOC },
		[MAP_BLOCKS] = { BPF_MAP_TYPE_HASH, sizeof(struct block_key), sizeof(struct table_block),
				 MAX_TABLE_BLOCKS, BPF_F_NO_PREALLOC },
		[MAP_DEDUCED] = { BPF_MAP_TYPE_HASH, 8, 4, MAX_DEDUCED_RULES, BPF_F_NO_PREALLOC },
		[MAP_COPIES] = { BPF_MAP_TYPE_LRU_HASH, sizeof(struct copy_key), sizeof(struct copied_code),
				 MAX_COPIES },
	};
	for (enum stack_map i = 0; i < STACK_MAP_COUNT; i++) {
		LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = shapes[i].flags);
		if (maps->fds[i] < 0)
			maps->fds[i] = bpf_map_create(shapes[i].type, names[i], shapes[i].key_size,
						      shapes[i].value_size, shapes[i].count, &options);
		if (maps->fds[i] < 0)
			return error_errno(errno, "cannot create the BPF map %s", names[i]);
	}
	void *shared =
		mmap(NULL, sizeof(*maps->shared), PROT_READ | PROT_WRITE, MAP_SHARED, maps->fds[MAP_SHARED_STATE], 0);
	if (shared == MAP_FAILED)
		return error_errno(errno, "cannot map the unwinder's state");
	maps->shared = shared;
	index_cpus(&online, maps->shared->cpu_slots, MAX_CPUS);
	return NULL;
}

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	struct stack_maps *maps = CONTAINER_OF(resolver, struct stack_maps, resolver);
	/* For every hook but those of fbt, which answer first. */
	if (text_equal(name, "fbt_mechanism"))
		*out = link_constant(FBT_OTHER);
	if (!text_starts_with(name, "stack_"))
		return NULL;
	if (!maps->shared)
		TRY(create_maps(maps));
	for (enum stack_map i = 0; i < STACK_MAP_COUNT; i++)
		if (text_equal(name, names[i]))
			*out = i == MAP_SHARED_STATE ? link_map_value(maps->fds[i], 0) : link_map(maps->fds[i]);
	if (text_equal(name, "stack_ring_size"))
		*out = link_constant(maps->ring_size);
	else if (text_equal(name, "stack_capacity"))
		*out = link_constant(maps->capacity);
	else if (text_equal(name, "stack_slots"))
		*out = link_constant(maps->slots);
	else if (text_equal(name, "stack_page_size"))
		*out = link_constant(getpagesize());
	return NULL;
}

void stack_maps_init(struct stack_maps *maps, size_t ring_size, size_t capacity)
{
	*maps = (struct stack_maps){
		.resolver.resolve = resolve,
		.ring_size = power_of_two_above(MAX(ring_size, (size_t)getpagesize())),
		.capacity = MAX(capacity, MAX_KERNEL_FRAMES + 2), /* fbt_stack() asks for the two. */
	};
	for (enum stack_map i = 0; i < STACK_MAP_COUNT; i++)
		maps->fds[i] = -1;
}

void stack_maps_deinit(struct stack_maps *maps)
{
	if (maps->shared)
		munmap(maps->shared, sizeof(*maps->shared));
	for (enum stack_map i = 0; i < STACK_MAP_COUNT; i++)
		close_at_scope_end(&maps->fds[i]);
}
