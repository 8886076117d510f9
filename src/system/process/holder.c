#include "system/process/holder.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "system/process/child.h"
#include "system/process/holder_server.h"

enum { MOST_WAITING = 2048, RING_SIZE = 64 << 10 };

struct holder {
	struct holder_line line;
	int control_map;
	int messages;
	struct child server;
	uint32_t taken_count;
};

static void *map_shared(size_t size, int fd)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

static bool open_line(struct holder *holder)
{
	LIBBPF_OPTS(bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);
	struct holder_line *line = &holder->line;
	const size_t size = sizeof(*line->control), word = sizeof(uint32_t);
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return false;
	holder->messages = ends[0];
	line->messages = ends[1];
	return (holder->control_map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "hold_control", word, size, 1, &mappable)) >=
		       0 &&
	       (line->waiting_map =
			bpf_map_create(BPF_MAP_TYPE_HASH, "hold_waiting", word, word, MOST_WAITING, NULL)) >= 0 &&
	       (line->request_ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "hold_requests", 0, 0, RING_SIZE, NULL)) >=
		       0 &&
	       (line->control = map_shared(size, holder->control_map)) &&
	       (line->progress = map_shared(sizeof(*line->progress), -1));
}

static int serve(void *line)
{
	holder_serve(line);
}

struct error *holder_new(struct holder **out)
{
	struct holder *holder = NEW(struct holder);
	*holder = (struct holder){
		.line = { .waiting_map = -1, .request_ring = -1, .messages = -1, .dowse = getpid() },
		.control_map = -1,
		.messages = -1,
	};
	int code = open_line(holder) ? child_fork(serve, &holder->line, &holder->server) : errno;
	if (!code) {
		*out = holder;
		return NULL;
	}
	struct error *error = error_errno(code, "cannot prepare for code that is loaded or moved later");
	holder_free(holder);
	return error;
}

void holder_free(struct holder *holder)
{
	if (!holder)
		return;
	struct holder_line *line = &holder->line;
	if (holder->server.pid)
		holder_want(holder, 0);
	child_kill(&holder->server);
	if (line->control)
		munmap((void *)line->control, sizeof(*line->control));
	if (line->progress)
		munmap(line->progress, sizeof(*line->progress));
	const int fds[] = { holder->control_map, holder->messages, line->waiting_map, line->request_ring,
			    line->messages };
	for (size_t i = 0; i < ARRAY_LEN(fds); i++)
		close_at_scope_end(&fds[i]);
	free(holder);
}

void holder_resolve(const struct holder *holder, const char *name, struct link_value *out)
{
	if (text_equal(name, "hold_control"))
		*out = link_map_value(holder->control_map, 0);
	else if (text_equal(name, "hold_waiting"))
		*out = link_map(holder->line.waiting_map);
	else if (text_equal(name, "hold_requests"))
		*out = link_map(holder->line.request_ring);
}

void holder_want(struct holder *holder, uint32_t kinds)
{
	holder->line.control->wanted_kinds = kinds;
}

int holder_fd(const struct holder *holder)
{
	return holder->messages;
}

void holder_take(struct holder *holder, struct held_list *out)
{
	holder->line.progress->is_attaching = true;
	holder->line.control->is_unattended = false;
	for (struct held held; read(holder->messages, &held, sizeof(held)) == sizeof(held); holder->taken_count++)
		VEC_PUSH(out, held);
}

void holder_release(struct holder *holder)
{
	struct holder_progress *progress = holder->line.progress;
	progress->is_attaching = false;
	if (atomic_exchange(&progress->released_count, holder->taken_count) != holder->taken_count)
		syscall(SYS_futex, &progress->released_count, FUTEX_WAKE, INT_MAX);
}

uint64_t holder_missed_count(const struct holder *holder)
{
	return holder->line.control->missed_count;
}

uint64_t holder_unfollowed_count(const struct holder *holder)
{
	return holder->line.control->unfollowed_count;
}

uint64_t holder_unfollowed_exec_count(const struct holder *holder)
{
	return holder->line.control->unfollowed_exec_count;
}
