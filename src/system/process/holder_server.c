/*
 * One thread waits for requests. When it has seized a tracee it starts another to wait in its place, serves the tracee,
 * and ends, which lets go of whatever it still traces.
 */
#include "system/process/holder_server.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/helper_thread.h"
#include "base/table.h"
#include "system/kernel/obstacle.h"
#include "system/process/holder_move.h"
#include "system/process/proc.h"
#include "system/process/proc_maps.h"

enum { MOST_KNOWN_FILES = 1 << 16, HIGHEST_PRIORITY = -20 };

/* How many looks in a row may find dowse stopped, or busy with something else, such as its output. */
enum { LOOK_INTERVAL_MS = 100, LOOKS_WHILE_STOPPED = 2, LOOKS_WHILE_STUCK = 50 };

struct server {
	struct holder_line line;
	pthread_mutex_t send_lock;
	uint32_t sent_count;

	/* These belong to the thread that waits for requests. */
	struct ring_buffer *ring;
	struct hold_request request;
	struct table known_files;
};

/* `number` says how many must be released for this one to be. */
static bool send_held(struct server *server, const struct held *held, uint32_t *number)
{
	pthread_mutex_lock(&server->send_lock);
	bool is_sent = write(server->line.messages, held, sizeof(*held)) == sizeof(*held);
	*number = server->sent_count += is_sent;
	pthread_mutex_unlock(&server->send_lock);
	return is_sent;
}

/* False if dowse has shown that it will not come. Attaching may take as long as it needs. */
static bool wait_for_release(const struct holder_line *line, uint32_t number)
{
	const struct timespec interval = { .tv_nsec = LOOK_INTERVAL_MS * NS_PER_MS };
	unsigned stopped_looks = 0, stuck_looks = 0;
	for (uint32_t released; (int32_t)(number - (released = line->progress->released_count)) > 0;) {
		if (stopped_looks == LOOKS_WHILE_STOPPED || stuck_looks == LOOKS_WHILE_STUCK)
			return false;
		bool is_late =
			syscall(SYS_futex, &line->progress->released_count, FUTEX_WAIT, released, &interval) < 0 &&
			errno == ETIMEDOUT;
		struct thread_status dowse;
		bool is_stopped = is_late && thread_status_read(line->dowse, line->dowse, &dowse) && dowse.is_stopped;
		stopped_looks = is_stopped ? stopped_looks + 1 : 0;
		stuck_looks = is_late && !line->progress->is_attaching ? stuck_looks + 1 : 0;
	}
	return true;
}

static void wait_for_probes(void *context, const struct held *held)
{
	struct server *server = context;
	uint32_t number;
	if (send_held(server, held, &number) && wait_for_release(&server->line, number))
		return;
	server->line.control->is_unattended = true;
	__atomic_fetch_add(&server->line.control->missed_count, 1, __ATOMIC_RELAXED);
}

static void tell_of_move(void *context, const struct held *held)
{
	struct server *server = context;
	uint32_t number;
	if (!send_held(server, held, &number))
		__atomic_fetch_add(&server->line.control->unfollowed_count, 1, __ATOMIC_RELAXED);
}

static bool is_followed(pid_t tid)
{
	return thread_process((pid_t)status_number(tid, "TracerPid", 10)) == getpid();
}

/* The loader also reaches its trap before it maps anything, at dlclose(), and for a file that has been seen before. */
static bool has_new_code(struct server *server, const struct hold_request *request)
{
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	error_free(proc_maps_read((pid_t)request->tid, &maps));
	if (server->known_files.entries.count > MOST_KNOWN_FILES)
		table_deinit(&server->known_files);
	bool has_new = !maps.text.size;
	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped);) {
		if (!mapped.is_executable || !strchr(mapped.path, '/'))
			continue;
		AUTO_FREE char *key = xasprintf("%u %" PRIx64 " %" PRIx64 " %" PRIx64 " %s", request->cookie.serial,
						mapped.offset, mapped.device, mapped.inode, mapped.path);
		has_new |= table_insert(&server->known_files, key, strlen(key), NULL)->number++ == 0;
	}
	return has_new;
}

static int take_one(void *context, void *data, UNUSED size_t size)
{
	((struct server *)context)->request = *(const struct hold_request *)data;
	return -EAGAIN;
}

static bool start_thread(struct server *server);

/* False if the caller is still the one that waits for the next request. */
static bool serve(struct server *server, struct hold_request request)
{
	const int waiting = server->line.waiting_map;
	const bool is_load = request.cookie.kind == HOLD_LOAD, is_move = hold_is_move(request.cookie.kind);
	uint32_t tid = request.tid, value;
	server->line.control->served_count++;
	/* One that has given up may be in a system call by now. */
	if (bpf_map_lookup_elem(waiting, &tid, &value) != 0)
		return false;
	bool is_wanted = !is_load || has_new_code(server, &request);
	const bool changes_leader = (request.cookie.kind == HOLD_EXEC || request.cookie.kind == HOLD_THREAD_EXEC) &&
				    tid != request.cookie.pid;
	/* Under a tracer that lacks this, an exec would deny a setuid program its privilege. */
	bool is_seized = is_wanted && (!changes_leader || has_capability(CAP_SYS_PTRACE)) && follow_seize(&request);
	if (changes_leader && !is_seized && !is_followed((pid_t)tid))
		__atomic_fetch_add(&server->line.control->unfollowed_exec_count, 1, __ATOMIC_RELAXED);
	if (is_move && !is_seized && !is_followed((pid_t)tid))
		__atomic_fetch_add(&server->line.control->unfollowed_count, 1, __ATOMIC_RELAXED);
	/* One that a debugger has can at least go on waiting at the loader's trap. */
	bool stays_at_trap = is_wanted && is_load && !is_seized;
	if (!stays_at_trap)
		bpf_map_delete_elem(waiting, &tid);
	if (!is_seized && !stays_at_trap)
		return false;

	bool has_successor = start_thread(server);
	if (is_move) {
		follow_move(&request, tell_of_move, server);
	} else if (is_seized) {
		follow_thread(&request, wait_for_probes, server);
	} else {
		wait_for_probes(server, &(struct held){ .event = HELD_LOADED, .pid = request.cookie.pid });
		bpf_map_delete_elem(waiting, &tid);
	}
	return has_successor;
}

static void *serve_requests(void *argument)
{
	struct server *server = argument;
	while (ring_buffer__poll(server->ring, -1) != -EAGAIN || !serve(server, server->request))
		continue;
	return NULL;
}

static bool start_thread(struct server *server)
{
	pthread_t thread;
	return helper_thread_start(serve_requests, server, &thread) == 0 && pthread_detach(thread) == 0;
}

/* Or it would keep probes attached, and pipes open, that dowse has closed. */
static void close_other_descriptors(const struct holder_line *line)
{
	const int last = MAX(line->waiting_map, MAX(line->request_ring, line->messages));
	for (int fd = 0; fd < last; fd++) {
		if (fd != line->waiting_map && fd != line->request_ring && fd != line->messages)
			close(fd);
	}
	close_range(last + 1, ~0U, 0);
}

_Noreturn void holder_serve(const struct holder_line *line)
{
	/* It stops with the rest of the job, and leaves other signals to dowse. */
	sigset_t blocked;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGTSTP);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "dowse-holder");
	close_other_descriptors(line);
	/* The threads that wait for it compete with it for the CPUs. */
	setpriority(PRIO_PROCESS, 0, HIGHEST_PRIORITY);
	helper_thread_be_prompt();

	struct server server = { .line = *line, .send_lock = PTHREAD_MUTEX_INITIALIZER };
	server.ring = ring_buffer__new(line->request_ring, take_one, &server, NULL);
	if (getppid() != line->dowse || !server.ring || !start_thread(&server))
		_exit(EXIT_FAILURE);
	for (;;)
		pause();
}
