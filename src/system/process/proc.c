#include "system/process/proc.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/reader.h"

enum { LINE_SIZE = 1024, PROC_FILE_MAX = 1 << 20, PF_EXITING = 4 };

/* Fields of a stat file, numbered as in proc(5). */
enum {
	STAT_STATE = 3,
	STAT_PARENT,
	STAT_FLAGS = 9,
	STAT_USER_TIME = 14,
	STAT_CHILD_USER_TIME = 16,
	STAT_START_TIME = 22,
	STAT_STACK_START = 28,
	STAT_CAUGHT = 34,
	STAT_CPU = 39,
	STAT_FIELDS,
};

struct stat_line {
	char name[THREAD_NAME_SIZE];
	char state;
	uint64_t fields[STAT_FIELDS];
};

struct error *proc_check(void)
{
	char self[sizeof("2147483647")] = "";
	if (readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid())
		return NULL;
	return error_hint(error_new("/proc is %s", self[0] ? "that of another pid namespace" : "not mounted"),
			  "Mount it, as `unshare --mount-proc` or `mount -t proc proc /proc` does.");
}

static PRINTF_LIKE(2, 3) bool read_line(char line[static LINE_SIZE], const char *path_format, ...)
{
	va_list arguments;
	va_start(arguments, path_format);
	vsnprintf(line, LINE_SIZE, path_format, arguments);
	va_end(arguments);
	AUTO_CLOSE int fd = open(line, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, line, LINE_SIZE - 1);
	line[MAX(size, 0)] = '\0';
	return size > 0;
}

void list_processes(struct int_list *out)
{
	error_free(list_numbered_entries("/proc", out));
}

void list_children_of_thread(pid_t pid, pid_t tid, struct int_list *out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/children", pid, tid);
	AUTO_BUF struct buf text = { 0 };
	error_free(file_read_all(path, PROC_FILE_MAX, &text));
	char *at = text.data;
	for (pid_t child; at && (child = strtol(at, &at, 10)) > 0;)
		VEC_PUSH(out, child);
}

void list_children(pid_t pid, struct int_list *out)
{
	AUTO_VEC struct int_list threads = { 0 };
	error_free(process_threads(pid, &threads));
	VEC_FOR (thread, &threads)
		list_children_of_thread(pid, *thread, out);
}

pid_t latest_pid(void)
{
	char line[LINE_SIZE];
	const char *last = read_line(line, "/proc/loadavg") ? strrchr(line, ' ') : NULL;
	return last ? strtol(last, NULL, 10) : 0;
}

uint64_t status_number(pid_t tid, const char *label, int base)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", tid);
	AUTO_FREE char *start = xasprintf("\n%s:", label);
	AUTO_BUF struct buf status = { 0 };
	error_free(file_read_all(path, PROC_FILE_MAX, &status));
	const char *field = strstr(buf_text(&status), start);
	return field ? strtoull(field + strlen(start), NULL, base) : 0;
}

pid_t thread_process(pid_t tid)
{
	return status_number(tid, "Tgid", 10);
}

pid_t innermost_tid(pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", tid);
	AUTO_BUF struct buf status = { 0 };
	error_free(file_read_all(path, PROC_FILE_MAX, &status)); /* One that is gone has no ids. */
	const char *field = strstr(buf_text(&status), "\nNSpid:");
	if (!field)
		return status.size ? tid : 0;
	const char *last = memrchr(field, '\t', strchrnul(field + 1, '\n') - field);
	return last ? strtol(last, NULL, 10) : 0;
}

uint64_t auxiliary_value(pid_t pid, uint64_t wanted)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/auxv", pid);
	AUTO_BUF struct buf vector = { 0 };
	error_free(file_read_all(path, PROC_FILE_MAX, &vector));
	struct reader reader = reader_of(vector.data, vector.size);
	for (uint64_t type, value; read_u64(&reader, &type) && read_u64(&reader, &value);) {
		if (type == wanted)
			return value;
	}
	return 0;
}

static bool parse_stat(const char *line, struct stat_line *out)
{
	const char *name = strchr(line, '(');
	char *at = strrchr(line, ')');
	if (!name || !at || strnlen(at, 3) < 3)
		return false;
	*out = (struct stat_line){ .state = at[2] };
	snprintf(out->name, sizeof(out->name), "%.*s", (int)(at - name - 1), name + 1);
	at += 3;
	for (int field = STAT_STATE + 1; field < STAT_FIELDS; field++)
		out->fields[field] = strtoull(at, &at, 10);
	return true;
}

/* A field of time in user mode is followed by that of time in the kernel. */
static uint64_t sum_of_times(const struct stat_line *stat, int user_field)
{
	return (stat->fields[user_field] + stat->fields[user_field + 1]) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

/* Under task/, so that the kernel does not add up all the threads of the process. */
bool thread_status_read(pid_t pid, pid_t tid, struct thread_status *out)
{
	char line[LINE_SIZE];
	struct stat_line stat;
	if (!read_line(line, "/proc/%d/task/%d/stat", pid, tid) || !parse_stat(line, &stat))
		return false;
	*out = (struct thread_status){ .is_running = stat.state == 'R',
				       .is_stopped = stat.state == 'T' || stat.state == 't',
				       .is_exiting = stat.fields[STAT_FLAGS] & PF_EXITING,
				       .handles_sigchld = stat.fields[STAT_CAUGHT] >> (SIGCHLD - 1) & 1,
				       .cpu = (int)stat.fields[STAT_CPU],
				       .cpu_ns = sum_of_times(&stat, STAT_USER_TIME),
				       .stack_start = stat.fields[STAT_STACK_START] };
	memcpy(out->name, stat.name, sizeof(out->name));
	return true;
}

bool thread_cpu_time(pid_t pid, pid_t tid, uint64_t *out)
{
	char line[LINE_SIZE];
	if (!read_line(line, "/proc/%d/task/%d/schedstat", pid, tid))
		return false;
	*out = strtoull(line, NULL, 10);
	return true;
}

/* The file has "running", or else ends with those two. */
bool thread_sleeps_at(pid_t pid, pid_t tid, uint64_t *sp, uint64_t *pc)
{
	char line[LINE_SIZE];
	*sp = *pc = 0;
	if (!read_line(line, "/proc/%d/task/%d/syscall", pid, tid))
		return false;
	for (char *at = strchr(line, ' '); at && *at == ' ' && at[1] == '0';) {
		*sp = *pc;
		*pc = strtoull(at, &at, 16);
	}
	return *sp != 0;
}

bool process_cpu_time(pid_t pid, uint64_t *out)
{
	clockid_t clock;
	struct timespec time;
	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
		return false;
	*out = time.tv_sec * NS_PER_SECOND + time.tv_nsec;
	return true;
}

uint64_t kernel_tick_ns(void)
{
	struct timespec tick = { 0 };
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return tick.tv_nsec;
}

/* The first thread's file has these too, and the kernel need not add up the threads for it. */
bool process_status_read(pid_t pid, struct process_status *out)
{
	char line[LINE_SIZE];
	struct stat_line stat;
	if (!read_line(line, "/proc/%d/task/%d/stat", pid, pid) || !parse_stat(line, &stat))
		return false;
	*out = (struct process_status){ .parent = (pid_t)stat.fields[STAT_PARENT],
					.is_reaped = stat.state == 'X',
					.children_ns = sum_of_times(&stat, STAT_CHILD_USER_TIME) };
	memcpy(out->name, stat.name, sizeof(out->name));
	return true;
}

uint64_t process_start_ns(pid_t pid)
{
	char line[LINE_SIZE];
	struct stat_line stat;
	if (!read_line(line, "/proc/%d/stat", pid) || !parse_stat(line, &stat))
		return 0;
	uint64_t boot = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
	return boot + stat.fields[STAT_START_TIME] * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

bool is_live_thread(pid_t pid, pid_t tid)
{
	struct thread_status status;
	return thread_status_read(pid, tid, &status) && !status.is_exiting;
}

bool has_live_thread(pid_t pid)
{
	AUTO_VEC struct int_list threads = { 0 };
	error_free(process_threads(pid, &threads));
	VEC_FOR (thread, &threads) {
		if (*thread != pid && is_live_thread(pid, *thread))
			return true;
	}
	/* Last, since a thread that execs takes this id. */
	return is_live_thread(pid, pid);
}
