#include "command/tool/blocked_calls.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "system/process/proc.h"
#include "trace/provider/syscall_kinds.h"

#define LINE_START "%7d %7d "

enum { MOST_ARGUMENTS = 6 };

static struct blocked_calls *calls_of(struct listener *listener)
{
	return CONTAINER_OF(listener, struct blocked_calls, listener);
}

static void note_thread(struct listener *listener, const struct value *tid)
{
	table_insert(&calls_of(listener)->seen, &(int){ (int)tid->integer }, sizeof(int), NULL);
}

static bool on_printf(struct listener *listener, UNUSED const struct clause_record *record, const char *format,
		      const struct value_list *values)
{
	if (text_starts_with(format, LINE_START))
		note_thread(listener, &values->items[1]);
	return false;
}

static bool on_printa(struct listener *listener, UNUSED const char *format, const struct report *report)
{
	const struct type_list *keys = &report->columns[0]->aggregation->keys;
	/* The summary's own table is by call, and not by process and thread. */
	if (keys->count < 2)
		return false;
	VEC_FOR (row, &report->rows) {
		struct value pid, tid;
		value_load(value_load(row->key, keys->items[0], &pid), keys->items[1], &tid);
		note_thread(listener, &tid);
	}
	return calls_of(listener)->is_summary;
}

static bool add_string(struct buf *out, pid_t tid, uint64_t address)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/mem", tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[PATH_MAX];
	ssize_t size = fd < 0 || !address ? -1 : pread(fd, text, sizeof(text), (off_t)address);
	if (size <= 0 || !memchr(text, '\0', size))
		return false;
	buf_putc(out, '"');
	text_add_escaped(out, text, strlen(text), "\"\\");
	buf_putc(out, '"');
	return true;
}

static void add_argument(struct buf *out, pid_t tid, char kind, uint64_t value)
{
	if (kind == 's' && add_string(out, tid, value))
		return;
	if (kind == 'f' && (int)value == AT_FDCWD)
		buf_puts(out, "AT_FDCWD");
	else if (kind == 'd' || kind == 'f' || kind == 'l')
		buf_printf(out, "%lld", kind == 'l' ? (long long)value : (int)value);
	else if (kind == 'u' || kind == 'o')
		buf_printf(out, kind == 'u' ? "%u" : "%#o", (unsigned)value);
	else
		buf_printf(out, "%#llx", (unsigned long long)(kind == 'h' ? (uint32_t)value : value));
}

/* False unless the thread is asleep in a chosen call. The file has its number, and then its arguments. */
static bool describe_call(const struct blocked_calls *calls, pid_t tid, struct buf *out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/syscall", tid);
	AUTO_BUF struct buf line = { 0 };
	/* The thread may have gone. */
	error_free(file_read_all(path, PATH_MAX, &line));
	char *rest;
	long number = strtol(buf_text(&line), &rest, 10);
	for (size_t i = 0; rest != buf_text(&line) && i < system_call_count; i++) {
		if (!calls->is_chosen[i] || system_calls[i].number != number)
			continue;
		uint64_t kinds = syscall_kinds(&system_calls[i]);
		buf_printf(out, "%s(", system_calls[i].name);
		for (int n = 0; n < MOST_ARGUMENTS && (char)kinds; n++, kinds >>= 8) {
			buf_puts(out, n ? ", " : "");
			add_argument(out, tid, (char)kinds, strtoull(rest, &rest, 16));
		}
		buf_putc(out, ')');
		return true;
	}
	return false;
}

static void print_process(struct blocked_calls *calls, pid_t pid)
{
	struct process_status process;
	AUTO_VEC struct int_list threads = { 0 };
	if (!process_status_read(pid, &process))
		return;
	/* One that has just gone has none. */
	error_free(process_threads(pid, &threads));
	VEC_FOR (tid, &threads) {
		AUTO_BUF struct buf call = { 0 };
		if (table_find(&calls->seen, tid, sizeof(*tid)) || !is_live_thread(pid, *tid) ||
		    !describe_call(calls, *tid, &call))
			continue;
		if (calls->is_summary)
			table_insert(&calls->counts, call.data, strcspn(call.data, "("), NULL)->number++;
		else
			LISTENER_PRINT(&calls->listener,
				       LINE_START
				       "%#-15S           -  %s = ? (still blocked; began before the trace)\n",
				       value_of_integer(pid), value_of_integer(*tid), value_of_string(process.name),
				       value_of_string(call.data));
	}
}

static void finish(struct listener *listener)
{
	AUTO_VEC struct int_list family = { 0 };
	VEC_PUSH(&family, calls_of(listener)->pid);
	for (size_t i = 0; i < family.count; i++) {
		print_process(calls_of(listener), family.items[i]);
		list_children(family.items[i], &family);
	}
	TABLE_FOR (entry, &calls_of(listener)->counts) {
		const struct value count = value_of_integer((int64_t)entry->number), none = value_of_string("-");
		LISTENER_PRINT(listener, "%10d %8d %10d %12s %10s %10s  %s (since before the trace)\n", count,
			       value_of_integer(0), count, none, none, none, value_of_string(entry->key));
	}
}

void blocked_calls_init(struct blocked_calls *calls, pid_t pid, const bool *is_chosen, bool is_summary)
{
	*calls = (struct blocked_calls){
		.listener = { .printf = on_printf, .printa = on_printa, .finish = finish },
		.pid = pid,
		.is_chosen = is_chosen,
		.is_summary = is_summary,
	};
}

void blocked_calls_deinit(struct blocked_calls *calls)
{
	table_deinit(&calls->seen);
	table_deinit(&calls->counts);
}
