/*
 * Two things here cannot wait for a caller who is busy reading DWARF or writing to a slow pipe: a short-lived process's
 * files must be opened before they vanish, and a missing table must be loaded before late copies fill the ring. So a
 * thread does both. One lock covers all but naming, and the thread holds it for a millisecond or two at a time.
 */
#include "stack/stacks.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/helper_thread.h"
#include "stack/probe_frames.h"
#include "stack/ring_reader.h"

#define TURN_NS NS_PER_MS
#define ID_TIMEOUT_NS (2 * NS_PER_SECOND)

enum { DEFAULT_RING_SIZE = 8 << 20, DEFAULT_MAX_FRAMES = 1024, IDLE_MS = 1000 };
/* Half of what any user may lock for each CPU, which leaves room for the rings of timers. */
enum { RECORD_RING_SIZE = 256 << 10 };

enum { SAMPLES_WORTH_A_CALL = 4 << 20 };

struct message {
	enum notice_kind kind;
	char *text;
};

struct stacks {
	struct stacks_options options;
	struct link_resolver resolver;
	struct stack_maps maps;
	struct ring_reader reader;
	struct kernel_text kernel_text;
	bool follows_everything;

	bool is_running;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_mutex_t queue; /* Taken on the way to `lock`, so that the thread cannot keep the caller out. */
	int wake_fd;
	atomic_bool should_stop;

	struct notices held_notices; /* For whoever holds the lock. Only the caller's thread may show them. */
	VEC(struct message) messages;
	int caller_fd;
	bool has_called;
};

static struct stacks *lock(struct stacks *stacks)
{
	pthread_mutex_lock(&stacks->queue);
	pthread_mutex_lock(&stacks->lock);
	pthread_mutex_unlock(&stacks->queue);
	return stacks;
}

static void unlock(struct stacks **stacks)
{
	pthread_mutex_unlock(&(*stacks)->lock);
}

#define HOLD_LOCK(stacks)                                                                                              \
	UNUSED AUTO(unlock)                                                                                            \
	struct stacks *locked = lock(stacks)

static void wake_caller(struct stacks *stacks)
{
	if (!stacks->has_called)
		stacks->has_called = eventfd_write(stacks->caller_fd, 1) == 0;
}

static void hold_notice(struct notices *notices, enum notice_kind kind, const char *text)
{
	struct stacks *stacks = CONTAINER_OF(notices, struct stacks, held_notices);
	VEC_PUSH(&stacks->messages, { kind, xstrdup(text) });
	wake_caller(stacks);
}

struct stacks *stacks_new(const struct stacks_options *options)
{
	struct stacks *stacks = NEW(struct stacks);
	*stacks = (struct stacks){
		.options = *options,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.queue = PTHREAD_MUTEX_INITIALIZER,
		.wake_fd = -1,
		.held_notices.show = hold_notice,
		.caller_fd = -1,
		.reader = { .maps = &stacks->maps, .notices = &stacks->held_notices },
	};
	stack_maps_init(&stacks->maps, options->ring_size ? options->ring_size : DEFAULT_RING_SIZE,
			options->max_frames ? options->max_frames : DEFAULT_MAX_FRAMES);
	/* Perf maps keep these notices, and use them only when they are asked for a name. */
	stacks->reader.spaces = spaces_new(options->names.notices);
	spaces_share_files(stacks->reader.spaces, options->files);
	stacks->reader.store = options->store ?: stack_store_new(&options->names);
	return stacks;
}

void stacks_free(struct stacks *stacks)
{
	if (!stacks)
		return;
	if (stacks->is_running) {
		stacks->should_stop = true;
		eventfd_write(stacks->wake_fd, 1);
		pthread_join(stacks->thread, NULL);
	}
	stacks_drain(stacks);
	struct ring_reader *reader = &stacks->reader;
	ring_reader_deinit(reader);
	perf_events_free(reader->records);
	tables_free(reader->tables);
	stack_store_free(reader->store);
	spaces_free(reader->spaces);
	stack_maps_deinit(&stacks->maps);
	close_at_scope_end(&stacks->wake_fd);
	close_at_scope_end(&stacks->caller_fd);
	vec_deinit(&stacks->messages);
	free(stacks);
}

struct stack_store *stacks_store(struct stacks *stacks)
{
	return stacks->reader.store;
}

/* Returns whether work is left. */
static bool take_turn(struct stacks *stacks, int *records_fd)
{
	HOLD_LOCK(stacks);
	*records_fd = stacks->reader.records ? perf_events_fd(stacks->reader.records) : -1;
	ring_reader_read_records(&stacks->reader);
	bool has_stacks = ring_reader_read(&stacks->reader, monotonic_ns() + 2 * TURN_NS);
	if (sample_batch_size(&stacks->reader.samples) > SAMPLES_WORTH_A_CALL)
		wake_caller(stacks);
	return tables_build(stacks->reader.tables, monotonic_ns() + TURN_NS) || has_stacks;
}

static void *serve(void *argument)
{
	struct stacks *stacks = argument;
	struct pollfd fds[] = {
		{ .fd = stacks->wake_fd, .events = POLLIN },
		{ .fd = stacks->maps.fds[MAP_RING], .events = POLLIN },
		{ .events = POLLIN },
	};
	/* The work is the same whenever it is done, but on a busy machine stacks are cut if it is done late. */
	helper_thread_be_urgent();
	while (!stacks->should_stop) {
		eventfd_t ignored;
		if (!take_turn(stacks, &fds[2].fd) && poll(fds, ARRAY_LEN(fds), IDLE_MS) > 0 && fds[0].revents)
			eventfd_read(stacks->wake_fd, &ignored);
	}
	return NULL;
}

static struct error *start(struct stacks *stacks)
{
	struct link_resolver *resolvers[] = { &stacks->maps.resolver, &stacks->options.btf->resolver, NULL };
	struct program_spec spec = { "stack_identify", BPF_PROG_TYPE_RAW_TRACEPOINT, .resolvers = resolvers };
	int identify = -1;
	TRY(program_load(stacks->options.runtime, &spec, &identify));
	stacks->wake_fd = eventfd(0, EFD_CLOEXEC);
	stacks->caller_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	stacks->reader.tables = tables_new(&stacks->maps, identify, stacks->reader.notices);
	spaces_watch_images(stacks->reader.spaces, tables_watcher(stacks->reader.tables));
	if (stacks->wake_fd < 0 || stacks->caller_fd < 0)
		return error_errno(errno, "cannot make an event descriptor");
	TRY(ring_reader_open(&stacks->reader));
	if (stacks->options.absorbs_floods)
		TRY(spool_absorb_floods(stacks->reader.spool, stacks->wake_fd));
	int code = helper_thread_start(serve, stacks, &stacks->thread);
	stacks->is_running = !code;
	return code ? error_errno(code, "cannot start the thread that finishes stacks") : NULL;
}

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	struct stacks *stacks = CONTAINER_OF(resolver, struct stacks, resolver);
	TRY(stacks->maps.resolver.resolve(&stacks->maps.resolver, name, out));
	kernel_text_resolve(&stacks->kernel_text, stacks->reader.store, stacks->maps.shared, name, out);
	return stacks->maps.shared && !stacks->reader.tables ? start(stacks) : NULL;
}

struct link_resolver *stacks_resolver(struct stacks *stacks)
{
	stacks->resolver.resolve = resolve;
	return &stacks->resolver;
}

static struct error *record_mappings(struct stacks *stacks, pid_t pid, enum follow follow)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.inherit = true,
		.exclude_kernel = true,
		.watermark = true,
		.wakeup_watermark = 1,
	};
	spaces_request_records(&attr);
	if (!stacks->reader.records) {
		TRY(perf_events_new(&attr, RECORD_RING_SIZE, &stacks->reader.records));
		eventfd_write(stacks->wake_fd, 1);
	}
	perf_events_skip_children(stacks->reader.records, follow == FOLLOW_PROCESS);
	return perf_events_add(stacks->reader.records, follow == FOLLOW_EVERYTHING ? PERF_EVERY_PROCESS : pid);
}

struct error *stacks_follow(struct stacks *stacks, pid_t pid, enum follow follow)
{
	if (!stacks->is_running)
		return NULL;
	HOLD_LOCK(stacks);
	struct error *error = stacks->follows_everything ? NULL : record_mappings(stacks, pid, follow);
	if (!error && follow == FOLLOW_EVERYTHING && !stacks->follows_everything) {
		stacks->follows_everything = true;
		spaces_see_everything(stacks->reader.spaces);
	}
	if (!error && pid)
		error = spaces_read(stacks->reader.spaces, pid);
	/* A process that does not exist takes no stacks, and one that comes later is read from /proc. */
	if (error && (error->code == ESRCH || error->code == ENOENT))
		error_free(TAKE(error));
	return pid ? error_wrap(error, "cannot take the stacks of process %d", pid) : error;
}

void stacks_preload(struct stacks *stacks, pid_t pid)
{
	if (!stacks->is_running)
		return;
	HOLD_LOCK(stacks);
	ring_reader_read_records(&stacks->reader);
	const struct space *space = spaces_find(stacks->reader.spaces, pid, SPACES_NOW);
	if (!space)
		return;
	VEC_FOR (mapping, space_mappings(space))
		if (mapping->image)
			tables_want(stacks->reader.tables, mapping->image);
	tables_build(stacks->reader.tables, UINT64_MAX);
}

int stacks_fd(const struct stacks *stacks)
{
	return stacks->caller_fd;
}

void stacks_drain(struct stacks *stacks)
{
	HOLD_LOCK(stacks);
	eventfd_t ignored;
	if (stacks->has_called)
		eventfd_read(stacks->caller_fd, &ignored);
	stacks->has_called = false;
	VEC_FOR (message, &stacks->messages) {
		notice(stacks->options.names.notices, message->kind, "%s", message->text);
		free(message->text);
	}
	stacks->messages.count = 0;
}

/* Returns whether more may be left. */
static bool read_for_caller(struct stacks *stacks)
{
	bool has_more = ring_reader_read(&stacks->reader, monotonic_ns() + TURN_NS);
	/* The stacks just read may have asked for tables. */
	if (tables_build(stacks->reader.tables, 0))
		eventfd_write(stacks->wake_fd, 1);
	return has_more;
}

/* The record was submitted before its id was returned, but it can be behind one that is still being written. */
static bool await_id(struct stacks *stacks, uint64_t id, struct id_entry *out)
{
	for (uint64_t deadline = 0; stacks->is_running && id >= STACK_ID_FIRST_HASH;) {
		HOLD_LOCK(stacks);
		const struct id_entry late = { .type = RECORD_USER_STACK,
					       .stack = late_ids_find(&stacks->reader.late_ids, id) };
		const struct id_entry *known = late.stack ? &late : ring_reader_find(&stacks->reader, id);
		if (known) {
			*out = *known;
			return true;
		}
		uint64_t now = monotonic_ns();
		if (read_for_caller(stacks) || !deadline)
			deadline = now + ID_TIMEOUT_NS;
		else if (now > deadline)
			break;
		else
			sched_yield();
	}
	return false;
}

static const struct stack *trim_kernel_stack(struct stacks *stacks, uint64_t id, const struct id_entry *known)
{
	const struct stack *top = without_probe_frames(stacks->reader.store, known->stack), *rest;
	AUTO_VEC struct frame_list frames = { 0 };
	for (rest = top; rest->count && frames.count < known->max_frames; rest = rest->caller)
		VEC_PUSH(&frames, rest->frame);

	HOLD_LOCK(stacks);
	struct id_entry *kept = ring_reader_find(&stacks->reader, id);
	kept->stack = rest->count ? stack_intern(stacks->reader.store, frames.items, frames.count, CUT_DEPTH) : top;
	kept->max_frames = 0;
	return kept->stack;
}

const struct stack *stacks_get(struct stacks *stacks, uint64_t id)
{
	struct id_entry known;
	enum stack_cut absence = id == STACK_ID_EMPTY	     ? CUT_NONE
				 : id == STACK_ID_OTHER_TASK ? CUT_OTHER_TASK
							     : CUT_LOST;
	if (!await_id(stacks, id, &known) || known.type == RECORD_SPACE)
		return stack_intern(stacks->reader.store, NULL, 0, absence);
	return known.max_frames ? trim_kernel_stack(stacks, id, &known) : known.stack;
}

uint64_t stacks_late_mark(const struct stacks *stacks)
{
	return stacks->is_running ? __atomic_load_n(&stacks->maps.shared->next_serial, __ATOMIC_SEQ_CST) : 0;
}

void stacks_forget_late(struct stacks *stacks, uint64_t mark)
{
	HOLD_LOCK(stacks);
	late_ids_forget_before(&stacks->reader.late_ids, STACK_ID_SERIAL | mark);
}

void stacks_take_samples(struct stacks *stacks, uint64_t time, struct sample_batch *out)
{
	for (bool is_behind = true; is_behind;) {
		HOLD_LOCK(stacks);
		/* Samples can come faster than they are read, and the caller has signals to look at. */
		is_behind = read_for_caller(stacks) && stacks->reader.latest_sample_time < time;
		if (!is_behind)
			ring_reader_take_samples(&stacks->reader, out);
	}
}

static struct address_name name_in_module(struct stacks *stacks, const struct id_entry *module, uint64_t address)
{
	if (!module->image)
		return (struct address_name){ .offset = address };
	return stack_image_name(stacks->reader.store, module->image, address - module->bias);
}

struct address_name stacks_user_name(struct stacks *stacks, uint64_t mapping_id, uint64_t address)
{
	struct id_entry module;
	if (!await_id(stacks, mapping_id, &module) || module.type != RECORD_SPACE)
		module.image = NULL;
	return name_in_module(stacks, &module, address);
}

static struct space *current_space(struct stacks *stacks, pid_t pid)
{
	ring_reader_read_records(&stacks->reader);
	return spaces_find(stacks->reader.spaces, pid, SPACES_NOW);
}

static struct id_entry find_module(struct stacks *stacks, pid_t pid, uint64_t address)
{
	HOLD_LOCK(stacks);
	struct id_entry module = { .type = RECORD_SPACE };
	struct space *space = current_space(stacks, pid);
	module.image = space ? space_module(space, address, SPACES_NOW, &module.bias) : NULL;
	if (module.image)
		image_share(module.image);
	return module;
}

struct address_name stacks_process_name(struct stacks *stacks, pid_t pid, uint64_t address)
{
	struct id_entry module = find_module(stacks, pid, address);
	return name_in_module(stacks, &module, address);
}

struct stack_sample stacks_walk(struct stacks *stacks, struct stack_sample sample, struct walk walk)
{
	HOLD_LOCK(stacks);
	struct ring_reader *reader = &stacks->reader;
	walk.space = current_space(stacks, sample.thread.pid);
	walk.time = SPACES_NOW;
	walk.notices = reader->notices;
	sample.event.cut = walk_stack(&walk, &reader->frames);
	AUTO_VEC struct frame_list frames = { 0 };
	for (size_t i = 0; i < sample.frame_count; i++)
		VEC_PUSH(&frames, sample.frames[i]);
	frames_add(&frames, &reader->frames);
	sample.frames = frames.items;
	sample.frame_count = frames.count;
	return sample_copy(&sample);
}

const struct stack *stacks_intern(struct stacks *stacks, const struct stack_sample *sample)
{
	HOLD_LOCK(stacks);
	for (size_t i = 0; i < sample->frame_count; i++)
		image_share(sample->frames[i].image);
	return stack_intern(stacks->reader.store, sample->frames, sample->frame_count, sample_cut(sample));
}

struct stack_costs stacks_costs(struct stacks *stacks)
{
	HOLD_LOCK(stacks);
	return (struct stack_costs){ stacks->reader.late_count, stacks->reader.sampling_ns };
}

uint64_t stacks_lost_count(const struct stacks *stacks)
{
	return stacks->is_running ? __atomic_load_n(&stacks->maps.shared->cuts[CUT_LOST], __ATOMIC_RELAXED) : 0;
}

static struct cut_counts count_cuts(struct stacks *stacks)
{
	HOLD_LOCK(stacks);
	ring_reader_read(&stacks->reader, monotonic_ns() + ID_TIMEOUT_NS);
	struct cut_counts counts = stacks->reader.late_cuts;
	for (enum stack_cut cut = CUT_NONE; cut < CUT_COUNT; cut++)
		counts.events[cut] += stacks->maps.shared->cuts[cut];
	return counts;
}

void stacks_report(struct stacks *stacks)
{
	if (!stacks->is_running)
		return;
	struct cut_counts counts = count_cuts(stacks);
	if (!stacks->options.reports_depth)
		counts.events[CUT_DEPTH] = 0;
	stacks_drain(stacks);
	cut_counts_report(&counts, stacks->options.names.notices);
}
