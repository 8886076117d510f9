/*
 * BPF cannot wait for memory, and what it allocates by itself fails in bursts and in a cgroup that is full of cached
 * files. So a thread of its own keeps some room ahead of it, which no slow terminal or symbol table can hold up.
 */
#include "trace/session/dynamic.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/helper_thread.h"
#include "base/text.h"
#include "bpfgen/link.h"
#include "system/kernel/memory_limit.h"

enum {
	HEADER_WORDS = sizeof(struct dynamic_header) / 8,
	BLOCK_SIZE = 8 * BLOCK_WORDS,
	/* In blocks, for every four CPUs: what they can fill in a quarter of a second. */
	HEADROOM = 16,
	MOST_PUBLISHERS = 16,
	/* A slice is swept without preemption. */
	SLICE_ENTRIES = 4096,
	SWEEP_PAUSE_MS = 10,
	UNFREED_WORDS = 8192,
	/* The runtime reads a few words from a bounded offset without asking how many are left. */
	SMALL_READ = 128,
};

struct chunk {
	int fd;
	uint32_t block_count;
	const char *data; /* NULL until it is read from here. */

	/* Of the thread that gives it to BPF. */
	pthread_t thread;
	bool has_thread;
	int outer_map;
	uint32_t index;
	_Atomic int failure;
};

struct dynamic_space {
	struct dynamic_options options;
	uint32_t block_size; /* With its slack. */
	uint64_t end;	     /* No address reaches it. */
	uint64_t seed;
	struct chunk made[MOST_CHUNKS]; /* The first block, and then each before BPF can use it. */
	int chunks, ring, stop;
	volatile struct dynamic_header *header;
	struct ring_buffer *wakeups;
	pthread_t thread;
	bool has_thread;
	struct linked_program sweeper_code;

	/* The thread's own. */
	uint32_t block_count, chunk_count;
	bool is_at_limit;
	int sweeper;
	struct error *failure, *sweeper_failure;
};

static int create_blocks(const struct dynamic_space *space, uint32_t count)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	return bpf_map_create(BPF_MAP_TYPE_ARRAY, "dynamic", sizeof(uint32_t), space->block_size, count, &options);
}

static void *publish(void *argument)
{
	struct chunk *chunk = argument;
	chunk->failure = -bpf_map_update_elem(chunk->outer_map, &chunk->index, &chunk->fd, BPF_ANY);
	return NULL;
}

static void join_publisher(struct chunk *chunk)
{
	if (chunk->has_thread)
		pthread_join(chunk->thread, NULL);
	chunk->has_thread = false;
}

/*
 * An update of a map of maps takes effect at once, and then waits for an RCU grace period, which on a busy machine is
 * longer than a chunk lasts. So another thread does the waiting. Returns an errno, or 0.
 */
static int publish_chunk(struct chunk *chunk)
{
	chunk->has_thread = !helper_thread_start(publish, chunk, &chunk->thread);
	if (!chunk->has_thread)
		publish(chunk);
	for (uint32_t id; !chunk->failure && bpf_map_lookup_elem(chunk->outer_map, &chunk->index, &id);)
		nanosleep(&(struct timespec){ .tv_nsec = 20 * NS_PER_US }, NULL);
	return chunk->failure;
}

static struct error *add_chunk(struct dynamic_space *space, uint32_t count)
{
	uint32_t index = space->chunk_count + 1;
	struct chunk *chunk = &space->made[index];
	if (index > MOST_PUBLISHERS)
		join_publisher(chunk - MOST_PUBLISHERS);
	for (uint32_t i = 0; i < count; i++)
		space->header->blocks[space->block_count + i] = (struct dynamic_block){ .chunk = index, .index = i };
	*chunk = (struct chunk){
		.fd = create_blocks(space, count), .block_count = count, .outer_map = space->chunks, .index = index
	};
	int code = chunk->fd < 0 ? errno : publish_chunk(chunk);
	if (code) {
		join_publisher(chunk);
		close_at_scope_end(&chunk->fd);
		/* The next chunk gets this index, and may have fewer blocks. */
		for (uint32_t i = 0; i < count; i++)
			space->header->blocks[space->block_count + i].chunk = 0;
		return error_errno(code, "failed to get more than %" PRIu64 " MB for dynamic variables",
				   (uint64_t)space->block_count * BLOCK_SIZE >> 20);
	}
	space->chunk_count++;
	space->block_count += count;
	return NULL;
}

/* The kernel limits what one array may take. */
static uint32_t largest_chunk(const struct dynamic_space *space)
{
	return INT32_MAX / 2 / space->block_size;
}

static uint64_t wanted_blocks(const struct dynamic_space *space)
{
	uint64_t used = space->header->used - HEADER_WORDS;
	uint64_t headroom = MIN(16 * used, (space->options.cpu_count + 3) / 4 * HEADROOM * BLOCK_WORDS);
	return (space->header->used + headroom + used / 16) / BLOCK_WORDS + 1;
}

/* Asked each time, since the targets grow too. */
static uint32_t blocks_left(const struct dynamic_space *space)
{
	struct memory_limit memory = memory_limit();
	uint64_t taken = (uint64_t)space->block_count * space->block_size;
	uint64_t most = MIN(MIN(memory.total / 4, (memory.available + taken) / 2) / space->block_size, MOST_BLOCKS);
	return space->chunk_count + 1 < MOST_CHUNKS ? most - MIN(most, space->block_count) : 0;
}

static void grow(struct dynamic_space *space)
{
	while (!space->options.size.is_set && wanted_blocks(space) > space->block_count) {
		/* A chunk is of no use until all of it is zeroed, so it is never large beside the room that is left. */
		uint32_t count = MAX(MIN((space->block_count + 1) / 2, HEADROOM / 4), space->block_count / 32);
		uint32_t left = blocks_left(space);
		space->is_at_limit = !left;
		if (!left)
			return;
		error_free(space->failure);
		space->failure = add_chunk(space, MIN(MIN(count, left), largest_chunk(space)));
		if (space->failure)
			return;
	}
}

/* Returns whether the thread is to go on. */
static bool wait_for_work(struct dynamic_space *space, int timeout_ms)
{
	struct pollfd fds[] = { { .fd = space->stop, .events = POLLIN }, { .fd = space->ring, .events = POLLIN } };
	poll(fds, ARRAY_LEN(fds), timeout_ms);
	ring_buffer__consume(space->wakeups);
	return !fds[0].revents;
}

static const struct program_spec sweeper_spec = { .entry = "sweep_orphans", .type = BPF_PROG_TYPE_RAW_TRACEPOINT };

static void sweep(struct dynamic_space *space)
{
	uint64_t slices = MIN(power_of_two_above(space->header->entry_count / SLICE_ENTRIES + 1), SEGMENT_BUCKETS);
	uint64_t span = (1ULL << 32) / slices;
	space->header->orphan_count = 0;
	if (space->sweeper < 0 && !space->sweeper_failure)
		space->sweeper_failure = linked_program_load(&sweeper_spec, &space->sweeper_code, &space->sweeper);
	for (uint64_t i = 0; i < slices && wait_for_work(space, 0); i++) {
		uint64_t orders[] = { i * span, MIN((i + 1) * span - 1, LAST_ENTRY_ORDER) };
		LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = orders, .ctx_size_in = sizeof(orders));
		/* What a failure leaves is found by the next sweep. */
		bpf_prog_test_run_opts(space->sweeper, &options);
		grow(space);
	}
}

/* It must get a CPU at once, however busy the targets keep them. Without the privilege for that, it does its best. */
static void take_precedence(void)
{
	helper_thread_be_prompt();
	if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }))
		setpriority(PRIO_PROCESS, gettid(), PRIO_MIN);
}

static void *keep_room(void *argument)
{
	struct dynamic_space *space = argument;
	take_precedence();
	for (uint64_t swept = 0; wait_for_work(space, is_sweep_due(space->header) ? SWEEP_PAUSE_MS : -1);) {
		grow(space);
		if (is_sweep_due(space->header) && monotonic_ns() - swept >= SWEEP_PAUSE_MS * NS_PER_MS) {
			sweep(space);
			swept = monotonic_ns();
		}
	}
	return NULL;
}

static int ignore_wakeup(UNUSED void *context, UNUSED void *data, UNUSED size_t size)
{
	return 0;
}

static struct error *start_thread(struct dynamic_space *space)
{
	space->stop = eventfd(0, EFD_CLOEXEC);
	space->wakeups = space->stop < 0 ? NULL : ring_buffer__new(space->ring, ignore_wakeup, NULL, NULL);
	int code = space->wakeups ? helper_thread_start(keep_room, space, &space->thread) : errno;
	space->has_thread = !code;
	return code ? error_errno(code, "failed to start the thread that makes room for dynamic variables") : NULL;
}

static void stop_thread(struct dynamic_space *space)
{
	if (!space->has_thread)
		return;
	eventfd_write(space->stop, 1);
	pthread_join(space->thread, NULL);
	space->has_thread = false;
}

/* The list starts with the first segment's buckets. */
static void init_header(volatile struct dynamic_header *header)
{
	uint32_t segment = offsetof(struct dynamic_header, first_segment) / 8, next = 0;
	header->last.order = LAST_ENTRY_ORDER + 1;
	header->bucket_mask = SEGMENT_BUCKETS - 1;
	header->segments[0] = segment;
	header->used = HEADER_WORDS;
	for (uint32_t rank = SEGMENT_BUCKETS; rank--;) {
		uint32_t order = rank * (uint32_t)((1ULL << 32) / SEGMENT_BUCKETS), bucket = reverse_bits(order);
		header->first_segment[bucket] =
			(struct dynamic_node){ .link = next, .order = order, .uses = BUCKET_READY };
		next = segment + bucket * NODE_WORDS;
	}
}

static struct error *reserve(struct dynamic_space *space)
{
	uint32_t total = (space->end + BLOCK_WORDS - 1) / BLOCK_WORDS;
	if (total > 1 && (uint64_t)total * space->block_size > memory_limit().available)
		return error_hint(error_new("dynvarsize is more than the memory that is available"),
				  "without that option, memory is taken as it is needed");
	while (space->block_count < total)
		TRY(error_wrap(add_chunk(space, MIN(total - space->block_count, largest_chunk(space))),
			       "dynvarsize may be too large"));
	return NULL;
}

static struct error *create_maps(struct dynamic_space *space)
{
	space->made[0].fd = create_blocks(space, 1);
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = space->made[0].fd);
	void *header = MAP_FAILED;
	if (space->made[0].fd >= 0 &&
	    (space->chunks = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "dynamic_chunks", sizeof(uint32_t),
					    sizeof(uint32_t), MOST_CHUNKS, &options)) >= 0 &&
	    (space->ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "dynamic_ring", 0, 0, sysconf(_SC_PAGESIZE), NULL)) >=
		    0)
		header = mmap(NULL, sizeof(*space->header), PROT_READ | PROT_WRITE, MAP_SHARED, space->made[0].fd, 0);
	if (header == MAP_FAILED)
		return error_errno(errno, "failed to create the memory of dynamic variables");
	space->header = header;
	space->block_count = 1;
	init_header(header);
	return space->options.size.is_set ? reserve(space) : NULL;
}

static uint64_t end_of(const struct dynamic_options *options)
{
	if (options->size.is_set)
		return MIN(HEADER_WORDS + options->size.value / 8, UINT32_MAX);
	return options->is_brief ? BLOCK_WORDS : UINT32_MAX;
}

struct error *dynamic_space_open(const struct dynamic_options *options, struct dynamic_space **out)
{
	struct dynamic_space *space = *out = NEW(struct dynamic_space);
	*space = (struct dynamic_space){
		.options = *options,
		/* The verifier adds the largest offset in an entry to the largest size. */
		.block_size = BLOCK_SIZE + 2 * options->script->largest_entry + SMALL_READ,
		.end = end_of(options),
		.seed = monotonic_ns(),
		.made[0] = { .fd = -1, .block_count = 1 },
		.chunks = -1,
		.ring = -1,
		.stop = -1,
		.sweeper = -1,
	};
	TRY(create_maps(space));
	return options->is_brief ? NULL : start_thread(space);
}

void dynamic_space_close(struct dynamic_space *space)
{
	if (!space)
		return;
	stop_thread(space);
	ring_buffer__free(space->wakeups);
	if (space->header)
		munmap((void *)space->header, sizeof(*space->header));
	for (struct chunk *chunk = space->made; chunk <= space->made + space->chunk_count; chunk++) {
		join_publisher(chunk);
		if (chunk->data)
			munmap((void *)chunk->data, (size_t)chunk->block_count * space->block_size);
		close_at_scope_end(&chunk->fd);
	}
	close_at_scope_end(&space->chunks);
	close_at_scope_end(&space->ring);
	close_at_scope_end(&space->stop);
	close_at_scope_end(&space->sweeper);
	linked_program_deinit(&space->sweeper_code);
	error_free(space->sweeper_failure);
	error_free(space->failure);
	free(space);
}

void dynamic_space_resolve(const struct dynamic_space *space, const char *name, struct link_value *out)
{
	const struct compiled_script *script = space->options.script;
	const struct {
		const char *name;
		struct link_value value;
	} symbols[] = {
		{ .name = "dynamic", .value = link_map_value(space->made[0].fd, 0) },
		{ .name = "block_mask", .value = link_constant(BLOCK_SIZE - 8) },
		{ .name = "dynamic_chunks", .value = link_map(space->chunks) },
		{ .name = "dynamic_ring", .value = link_map(space->ring) },
		{ .name = "dynamic_end", .value = link_constant(space->end) },
		{ .name = "dynamic_seed", .value = link_constant(space->seed) },
		{ .name = "largest_entry", .value = link_constant(script->largest_entry) },
		{ .name = "thread_size", .value = link_constant(script->thread_size) },
		{ .name = "has_chunks", .value = link_constant(space->end > BLOCK_WORDS) },
		{ .name = "has_elements", .value = link_constant(script->has_elements) },
		{ .name = "has_other_keys", .value = link_constant(script->has_other_keys) },
		{ .name = "has_wide_values", .value = link_constant(script->has_wide_values) },
		{ .name = "threads_own_entries", .value = link_constant(script->threads_own_entries) },
		{ .name = "is_brief", .value = link_constant(space->options.is_brief) },
		{ .name = "sweeps", .value = link_constant(false) },
	};
	for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
		if (text_equal(name, symbols[i].name))
			*out = symbols[i].value;
	}
}

bool dynamic_space_needs_freeing(const struct dynamic_space *space)
{
	return space->options.size.is_set || space->header->used - HEADER_WORDS > UNFREED_WORDS;
}

static struct error *resolve_sweeps(UNUSED struct link_resolver *resolver, const char *name, struct link_value *out)
{
	if (text_equal(name, "sweeps"))
		*out = link_constant(true);
	return NULL;
}

struct error *dynamic_space_link_sweeper(struct dynamic_space *space, const struct bpf_runtime *runtime,
					 struct link_resolver *resolver)
{
	struct program_spec spec = sweeper_spec;
	struct link_resolver own = { .resolve = resolve_sweeps };
	spec.resolvers = (struct link_resolver *[]){ &own, resolver, NULL };
	return program_link(runtime, &spec, &space->sweeper_code);
}

struct error *dynamic_space_node(struct dynamic_space *space, uint32_t address,
				 const volatile struct dynamic_node **out)
{
	struct dynamic_block block = space->header->blocks[address >> BLOCK_BITS];
	struct chunk *chunk = &space->made[block.chunk];
	if (!chunk->data) {
		void *data =
			mmap(NULL, (size_t)chunk->block_count * space->block_size, PROT_READ, MAP_SHARED, chunk->fd, 0);
		if (data == MAP_FAILED)
			return error_errno(errno, "failed to map the memory of dynamic variables");
		chunk->data = data;
	}
	*out = (const void *)(chunk->data + (size_t)block.index * space->block_size +
			      8 * (size_t)(address % BLOCK_WORDS));
	return NULL;
}

void dynamic_space_finish(struct dynamic_space *space, struct notices *notices)
{
	if (!space)
		return;
	stop_thread(space);
	notice_error(notices, TAKE(space->sweeper_failure));
	uint64_t size = (uint64_t)space->block_count * BLOCK_SIZE;
	if (8 * space->header->used + 2 * (uint64_t)space->options.script->largest_entry + SMALL_READ < size)
		return;
	if (space->is_at_limit)
		notice(notices, NOTICE_WARNING,
		       "dynamic variables reached their limit of %" PRIu64
		       " MB: a quarter of the memory, or half of what was available",
		       size >> 20);
	notice_error(notices, TAKE(space->failure));
}
