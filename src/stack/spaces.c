/*
 * A space only ever gains mappings, each with the time when it was made. The kernel reports no munmap(), and none is
 * needed: nobody asks about an address where nothing is mapped, and whatever is mapped there next comes later in the
 * list.
 */
#include "stack/spaces.h"

#include <errno.h>
#include <signal.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "stack/copies.h"
#include "system/kernel/descriptors.h"
#include "system/process/proc.h"

#define FORGET_INTERVAL_NS (250 * NS_PER_MS)

struct space {
	struct spaces *spaces;
	struct space *earlier; /* What had this pid before. */
	pid_t pid;
	uint64_t started;
	uint64_t leader_exited; /* Or 0. Other threads may run on. */
	uint64_t read_at;	/* When it was last read from /proc, or else when it started. */
	bool is_recorded;	/* Perf records keep it up to date. */
	bool is_kept;		/* It was asked for by pid, so it may be asked about after its exit. */
	struct mapping_list mappings;
	size_t count_when_tidied;
	struct image *generated;
};

struct spaces {
	struct notices *notices;
	struct images images;
	struct table by_pid; /* The latest space of each. */
	bool sees_everything;
	uint64_t lost_at; /* When records were last lost. */
	uint64_t forgotten_before;
};

struct spaces *spaces_new(struct notices *notices)
{
	struct spaces *spaces = NEW(struct spaces);
	spaces->notices = notices;
	return spaces;
}

static void clear_mappings(struct space *space)
{
	VEC_FOR (mapping, &space->mappings)
		if (mapping->image)
			image_unref(mapping->image);
	space->mappings.count = 0;
}

/* Frees those before it too. */
static void free_space(struct space *space)
{
	while (space) {
		struct space *earlier = space->earlier;
		clear_mappings(space);
		if (space->generated)
			image_unref(space->generated);
		vec_deinit(&space->mappings);
		free(space);
		space = earlier;
	}
}

void spaces_free(struct spaces *spaces)
{
	if (!spaces)
		return;
	TABLE_FOR (entry, &spaces->by_pid)
		free_space(entry->pointer);
	table_deinit(&spaces->by_pid);
	images_deinit(&spaces->images);
	free(spaces);
}

void spaces_keep_files_open(struct spaces *spaces)
{
	spaces->images.keeps_files_open = true;
	raise_descriptor_limit();
}

void spaces_share_files(struct spaces *spaces, struct file_cache *files)
{
	spaces->images.files = files;
}

void spaces_watch_images(struct spaces *spaces, struct image_watcher *watcher)
{
	spaces->images.watcher = watcher;
}

void spaces_see_everything(struct spaces *spaces)
{
	AUTO_VEC struct int_list pids = { 0 };
	list_processes(&pids);
	spaces->sees_everything = true;
	VEC_FOR (pid, &pids)
		spaces_find(spaces, *pid, SPACES_NOW);
}

struct image *spaces_image(const struct spaces *spaces, uint64_t id)
{
	return images_by_id(&spaces->images, id);
}

static struct space *latest_space(const struct spaces *spaces, pid_t pid)
{
	const struct table_entry *entry = table_find(&spaces->by_pid, &pid, sizeof(pid));
	return entry ? entry->pointer : NULL;
}

static struct space *start_space(struct spaces *spaces, pid_t pid, uint64_t time)
{
	struct table_entry *entry = table_insert(&spaces->by_pid, &pid, sizeof(pid), NULL);
	struct space *space = NEW(struct space);
	*space = (struct space){
		.spaces = spaces, .earlier = entry->pointer, .pid = pid, .started = time, .read_at = time
	};
	entry->pointer = space;
	return space;
}

struct image *space_generated_code(struct space *space)
{
	if (!space->generated) {
		space->generated = images_add_generated(&space->spaces->images, space->pid, space->spaces->notices);
		image_ref(space->generated);
	}
	return space->generated;
}

bool space_has_generated_code(const struct space *space)
{
	return space->generated;
}

static bool covers(const struct mapping *outer, const struct mapping *inner)
{
	return outer->start <= inner->start && inner->end <= outer->end;
}

static bool overlaps(const struct mapping *a, const struct mapping *b)
{
	return a->start < b->end && b->start < a->end;
}

/* A JIT compiler makes the same pages executable again and again. */
static bool is_already_mapped(const struct space *space, const struct mapping *mapping)
{
	for (size_t i = space->mappings.count; i--;) {
		const struct mapping *old = &space->mappings.items[i];
		if (!overlaps(old, mapping) || old->origin == COPY_REFUTED)
			continue;
		if (old->image != mapping->image || old->offset - old->start != mapping->offset - mapping->start)
			return false;
		if (covers(old, mapping))
			return true;
	}
	return false;
}

static void add_mapping(struct space *space, struct mapping mapping)
{
	/* The process's perf map can be found only while it lives. */
	if (mapping.image)
		image_ref(mapping.image);
	else
		space_generated_code(space);
	VEC_PUSH(&space->mappings, mapping);
}

static struct mapping mapping_of(struct spaces *spaces, const struct mapped_file *mapped)
{
	struct image *image = images_find(&spaces->images, mapped);
	return (struct mapping){ mapped->start, mapped->end, image ? mapped->offset : mapped->start, mapped->time,
				 image };
}

static void add_copies(struct space *space, const struct mapping *anchor, const struct mapping *hole)
{
	AUTO_VEC struct mapping_list copies = { 0 };
	if (anchor->image && anchor->image->elf)
		copies_propose(anchor, hole, &copies);
	VEC_FOR (copy, &copies) {
		if (!is_already_mapped(space, copy))
			add_mapping(space, *copy);
	}
}

/* Memory that takes the place of a file's code may hold a copy of it. */
static void add_anonymous(struct space *space, struct mapping hole)
{
	struct mapping replaced = { 0 };
	for (size_t i = space->mappings.count; i-- && !replaced.image;)
		if (overlaps(&space->mappings.items[i], &hole))
			replaced = space->mappings.items[i];
	add_mapping(space, hole);
	add_copies(space, &replaced, &hole);
}

void space_add_anonymous(struct space *space, uint64_t start, uint64_t end, uint64_t time)
{
	add_anonymous(space, (struct mapping){ .start = start, .end = end, .offset = start, .time = time });
}

/* A copy that was made before we looked lies among what is left of its file. */
static void add_lines(struct space *space, const struct mapped_file *lines, size_t count)
{
	for (size_t i = 0, next = 0; i < count; i++) {
		if (!lines[i].is_executable)
			continue;
		struct mapping mapping = mapping_of(space->spaces, &lines[i]);
		add_mapping(space, mapping);
		if (mapping.image)
			continue;
		while (next < count &&
		       (next <= i || !lines[next].inode || (lines[next].is_executable && !lines[next].offset)))
			next++;
		struct mapping anchor = { 0 };
		if (next < count && lines[next].offset)
			anchor = mapping_of(space->spaces, &lines[next]);
		if (!anchor.image && i && lines[i - 1].inode && lines[i - 1].end == mapping.start)
			anchor = mapping_of(space->spaces, &lines[i - 1]);
		add_copies(space, &anchor, &mapping);
	}
}

/* The ptrace sampler reads a process again at every tick, and comparing a copy can take longer than that. */
static void keep_verdicts(struct space *space, const struct mapping_list *checked)
{
	VEC_FOR (old, checked)
		VEC_FOR (copy, &space->mappings)
			if (copy->origin == COPY_UNCHECKED && copy->image == old->image &&
			    copy->offset == old->offset && copy->start == old->start && copy->end == old->end)
				copy->origin = old->origin;
}

static struct error *read_space(struct spaces *spaces, pid_t pid, struct space **out)
{
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	uint64_t now = monotonic_ns();
	struct space *space = latest_space(spaces, pid);
	if (space)
		space->read_at = now;
	TRY(proc_maps_read(pid, &maps));
	if (!space)
		space = start_space(spaces, pid, 0);
	space->read_at = now;
	AUTO_VEC struct mapping_list checked = { 0 };
	VEC_FOR (mapping, &space->mappings)
		if (mapping->origin == COPY_CONFIRMED || mapping->origin == COPY_REFUTED)
			VEC_PUSH(&checked, *mapping);
	clear_mappings(space);
	AUTO_VEC VEC(struct mapped_file) lines = { 0 };
	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped);)
		VEC_PUSH(&lines, mapped);
	add_lines(space, lines.items, lines.count);
	keep_verdicts(space, &checked);
	*out = space;
	return NULL;
}

struct error *spaces_read(struct spaces *spaces, pid_t pid)
{
	struct space *space;
	TRY(read_space(spaces, pid, &space));
	space->is_recorded = space->is_kept = true;
	return NULL;
}

void spaces_end(struct spaces *spaces, pid_t pid)
{
	struct table_entry *entry = table_find(&spaces->by_pid, &pid, sizeof(pid));
	if (entry) {
		free_space(entry->pointer);
		table_remove(&spaces->by_pid, entry);
	}
}

static bool is_up_to_date(const struct space *space, uint64_t time)
{
	const struct spaces *spaces = space->spaces;
	/* At a setuid exec the kernel removes inherited events, and their last record is that of an exit. */
	bool is_recorded = space->is_recorded && (!space->leader_exited || time < space->leader_exited);
	return time <= space->read_at ||
	       ((is_recorded || spaces->sees_everything) && spaces->lost_at <= space->read_at);
}

struct space *spaces_find(struct spaces *spaces, pid_t pid, uint64_t time)
{
	struct space *space = latest_space(spaces, pid);
	/* If it has gone, what was last known of it is the best that there is. */
	if (pid > 0 && (!space || !is_up_to_date(space, time)))
		error_free(read_space(spaces, pid, &space));
	while (space && space->started > time)
		space = space->earlier;
	return space;
}

/* Not before a copy is used, since it may be mapped first and filled afterwards. */
static bool is_true(const struct space *space, struct mapping *mapping)
{
	if (mapping->origin == COPY_UNCHECKED)
		mapping->origin = copy_is_exact(space->pid, mapping) ? COPY_CONFIRMED : COPY_REFUTED;
	return mapping->origin != COPY_REFUTED;
}

bool space_find_copy(struct space *space, uint64_t start, uint64_t end, uint64_t time, struct mapping *out)
{
	const struct mapping range = { .start = start, .end = end };
	for (size_t i = space->mappings.count; i--;) {
		struct mapping *mapping = &space->mappings.items[i];
		if (!overlaps(mapping, &range) || mapping->time > time || !is_true(space, mapping))
			continue;
		*out = *mapping;
		if (mapping->origin == COPY_CONFIRMED || covers(mapping, &range))
			return mapping->origin == COPY_CONFIRMED;
	}
	return false;
}

bool space_mapping(struct space *space, uint64_t address, uint64_t time, struct mapping *out)
{
	for (size_t i = space->mappings.count; i--;) {
		struct mapping *mapping = &space->mappings.items[i];
		if (mapping->start <= address && address < mapping->end && mapping->time <= time &&
		    is_true(space, mapping)) {
			*out = *mapping;
			out->image = mapping->image ? mapping->image : space->generated;
			return true;
		}
	}
	return false;
}

static bool find_bias(const struct mapping *mapping, uint64_t *out)
{
	VEC_FOR (segment, &mapping->image->elf->segments) {
		if (segment->type == PT_LOAD && segment->flags & PF_X &&
		    mapping->offset < segment->offset + segment->file_size &&
		    segment->offset < mapping->offset + (mapping->end - mapping->start)) {
			*out = mapping->start - mapping->offset + segment->offset - segment->address;
			return true;
		}
	}
	return false;
}

struct image *space_module(struct space *space, uint64_t address, uint64_t time, uint64_t *bias)
{
	for (size_t i = space->mappings.count; i--;) {
		struct mapping *mapping = &space->mappings.items[i];
		if (mapping->time > time || !is_true(space, mapping))
			continue;
		*bias = 0;
		if (!mapping->image && mapping->start <= address && address < mapping->end)
			return space->generated;
		if (!mapping->image || !mapping->image->elf || !find_bias(mapping, bias))
			continue;
		VEC_FOR (segment, &mapping->image->elf->segments)
			if (segment->type == PT_LOAD && address - *bias - segment->address < segment->memory_size)
				return mapping->image;
	}
	return NULL;
}

const struct mapping_list *space_mappings(const struct space *space)
{
	return &space->mappings;
}

void spaces_request_records(struct perf_event_attr *attr)
{
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
}

static void apply_mmap(struct spaces *spaces, struct reader body, uint64_t time)
{
	struct {
		uint32_t pid, tid;
		uint64_t start, size, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
	} record;
	const char *path;
	if (!read_bytes(&body, sizeof(record), &record) || !read_string(&body, &path) || !record.pid)
		return;
	struct space *space = spaces_find(spaces, record.pid, time);
	if (!space)
		space = start_space(spaces, record.pid, time);
	space->is_recorded = true;
	struct mapped_file mapped = {
		.pid = record.pid,
		.start = record.start,
		.end = record.start + record.size,
		.offset = record.offset,
		.device = makedev(record.major, record.minor),
		.inode = record.inode,
		.time = time,
		.path = path,
	};
	struct mapping mapping = mapping_of(spaces, &mapped);
	if (is_already_mapped(space, &mapping))
		return;
	if (mapping.image)
		add_mapping(space, mapping);
	else
		add_anonymous(space, mapping);
}

struct task_record {
	uint32_t pid, parent_pid, tid, parent_tid;
};

static void apply_fork(struct spaces *spaces, const struct task_record *task, uint64_t time)
{
	if (!task->pid || task->pid == task->parent_pid)
		return;
	const struct space *parent = spaces_find(spaces, task->parent_pid, time);
	struct space *child = start_space(spaces, task->pid, time);
	child->is_recorded = parent;
	if (parent)
		VEC_FOR (mapping, &parent->mappings)
			add_mapping(child, *mapping);
}

static void apply_exec(struct spaces *spaces, pid_t pid, uint64_t time)
{
	struct space *space = start_space(spaces, pid, time);
	space->is_recorded = true;
	space->is_kept = space->earlier && space->earlier->is_kept;
}

void spaces_apply(struct spaces *spaces, const struct perf_record *record)
{
	struct reader body = record->body;
	struct task_record task;
	struct space *space;
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		if (!(record->misc & PERF_RECORD_MISC_MMAP_DATA))
			apply_mmap(spaces, body, record->time);
		break;
	case PERF_RECORD_COMM:
		if (record->misc & PERF_RECORD_MISC_COMM_EXEC && record->pid)
			apply_exec(spaces, record->pid, record->time);
		break;
	case PERF_RECORD_FORK:
		if (read_bytes(&body, sizeof(task), &task))
			apply_fork(spaces, &task, record->time);
		break;
	case PERF_RECORD_EXIT:
		if (read_bytes(&body, sizeof(task), &task) && task.pid == task.tid &&
		    (space = latest_space(spaces, task.pid)))
			space->leader_exited = record->time;
		break;
	case PERF_RECORD_LOST:
		spaces->lost_at = record->time;
		break;
	default:
		break;
	}
}

static bool is_replaced(const struct mapping_list *mappings, size_t index, uint64_t time)
{
	for (size_t i = index + 1; i < mappings->count; i++)
		if (mappings->items[i].time < time && mappings->items[i].origin == NOT_A_COPY &&
		    covers(&mappings->items[i], &mappings->items[index]))
			return true;
	return false;
}

static void forget_mappings(struct space *space, uint64_t time)
{
	enum { WORTH_TIDYING = 64 };
	if (space->mappings.count < 2 * space->count_when_tidied + WORTH_TIDYING)
		return;
	size_t kept = 0;
	for (size_t i = 0; i < space->mappings.count; i++) {
		struct mapping mapping = space->mappings.items[i];
		if (!is_replaced(&space->mappings, i, time))
			space->mappings.items[kept++] = mapping;
		else if (mapping.image)
			image_unref(mapping.image);
	}
	space->mappings.count = space->count_when_tidied = kept;
}

static bool has_gone(const struct space *space, uint64_t time)
{
	if (space->is_kept || space->read_at >= time || space->leader_exited >= time)
		return false;
	/* No record will tell of the exit of a process that records do not cover. */
	return (space->leader_exited || !is_up_to_date(space, time)) && kill(space->pid, 0) != 0 && errno == ESRCH;
}

void spaces_forget_before(struct spaces *spaces, uint64_t time)
{
	time = MIN(time, monotonic_ns());
	if (time < spaces->forgotten_before + FORGET_INTERVAL_NS)
		return;
	spaces->forgotten_before = time;
	for (size_t i = spaces->by_pid.entries.count; i--;) {
		struct space *latest = spaces->by_pid.entries.items[i].pointer, *oldest = latest;
		while (oldest->earlier && oldest->started >= time)
			oldest = oldest->earlier;
		free_space(TAKE(oldest->earlier));
		if (has_gone(latest, time))
			spaces_end(spaces, latest->pid);
		else
			forget_mappings(latest, time);
	}
	images_drop_unused(&spaces->images);
}
