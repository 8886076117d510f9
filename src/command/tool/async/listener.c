#include "command/tool/async/listener.h"

#include "base/text.h"
#include "binary/object/elf.h"
#include "stack/stacks.h"
#include "system/process/launch.h"

void async_choose_script(const struct async_settings *settings, struct arena *arena, struct tool_script *out)
{
	*out = (struct tool_script){ .name = "async.d",
				     .arguments = { arena_printf(arena, "%llu", (unsigned long long)settings->over),
						    arena_printf(arena, "%u", settings->frequency),
						    arena_printf(arena, "%u", settings->max_depth),
						    settings->is_attached ? "1" : "0" } };
}

static bool is_launcher(const char *program)
{
	/* Every program with Rust's standard library has this text, however it is stripped. */
	static const char mark[] = "RUST_BACKTRACE";
	AUTO_FREE char *path = NULL;
	AUTO_ELF struct elf_file *elf = NULL;
	/* Launching it will report this. */
	error_free(launch_find_program(program, &path));
	if (!path)
		return false;
	AUTO_FREE char *real = realpath(path, NULL);
	if (text_equal(path_basename(path), "cargo") || (real && text_equal(path_basename(real), "cargo")))
		return true;
	error_free(elf_file_open(path, &elf)); /* A script is no ELF file. */
	return !elf || !memmem(elf->bytes.at, reader_left(&elf->bytes), mark, strlen(mark));
}

struct error *async_follow_launcher(struct async_listener *async, const char *program, struct d_options *options)
{
	if (!is_launcher(program))
		return NULL;
	notice(async->notices, NOTICE_INFO, "following the children of %s, to find the async Rust program",
	       async->tally.settings.is_attached ? "the process" : program);
	return d_options_assign(options, "followchildren");
}

static struct async_listener *async_of(struct listener *listener)
{
	struct async_listener *async = CONTAINER_OF(listener, struct async_listener, listener);
	struct async_tally *tally = &async->tally;
	tally->provider = async_tasks_of(session_catalog(listener->session));
	tally->namer.chains = tally->provider ? async_chains(tally->provider) : NULL;
	tally->namer.store = stacks_store(session_stacks(listener->session));
	return async;
}

static bool on_printf(struct listener *listener, UNUSED const struct clause_record *record, UNUSED const char *format,
		      const struct value_list *values)
{
	async_of(listener)->tally.began = values->items[0].integer;
	return true;
}

static bool on_printa(struct listener *listener, const char *format, const struct report *report)
{
	async_tally_take(&async_of(listener)->tally, format, report);
	return true;
}

static void print_report(struct async_listener *async)
{
	struct listener *listener = &async->listener;
	struct page *page = listener->page;
	async_report_gather(&async->report);
	if (!listener->layout->is_structured) {
		async_report_add_text(&async->report, &page->stream.text);
		return;
	}
	AUTO_BUF struct buf json = { 0 };
	async_report_add_json(&async->report, text_ends_with(page->options->oformat, "pretty"), &json);
	listener->layout->embed(page, buf_text(&json));
}

/* The session would also count the stacks that are not used, such as those of samples inside a probe. */
static void report_cuts(struct async_listener *async)
{
	struct cut_counts counts = { 0 };
	TABLE_FOR (entry, &async->tally.tasks) {
		const struct task_tally *task = entry->pointer;
		for (enum event_state state = 0; state < EVENT_STATES; state++) {
			VEC_FOR (stack, &task->stacks[state]) {
				const uint64_t count = state == EVENT_RUNNING ? stack->weight : 1;
				counts.events[stack->user->cut] += count;
				async->cut_count += stack->user->cut ? count : 0;
			}
		}
	}
	cut_counts_report(&counts, async->notices);
}

/* The report marks their rows instead. */
static void warn_of_late_tasks(const struct async_listener *async)
{
	uint64_t count = 0;
	TABLE_FOR (entry, &async->tally.tasks)
		count += ((const struct task_tally *)entry->pointer)->seen_late;
	if (count)
		notice(async->notices, NOTICE_WARNING,
		       "the spawning of %llu task%s was not seen, so the graph lacks the time before the first poll; "
		       "`dowse async` shows which",
		       (unsigned long long)count, plural(count));
}

static void on_finish(struct listener *listener)
{
	struct async_listener *async = async_of(listener);
	struct async_tally *tally = &async->tally;
	tally->ended = session_end_time(listener->session);
	if (!tally->provider) {
		async->error = error_hint(
			error_new("no program with an async executor that dowse knows was started"),
			"Only async Rust has tasks. If the command starts such a program, give that one as the "
			"command, to learn what it lacks.");
		return;
	}
	async->error = async_tally_add_live(tally, listener);
	if (async->error) {
		listener->loss = "the tasks that were still live";
		LISTENER_PRINT(listener, INCOMPLETE_MARK "%s\n", value_of_string(listener->loss));
	}
	report_cuts(async);
	if (listener->recorder && !async->report.top)
		warn_of_late_tasks(async);
	if (listener->recorder)
		async_tally_draw(tally, listener->recorder);
	if (async->report.top)
		print_report(async);
}

void async_listener_init(struct async_listener *async, const struct async_settings *settings, struct notices *notices)
{
	*async = (struct async_listener){ .listener = { .printf = on_printf,
							.printa = on_printa,
							.finish = on_finish,
							.draws_alone = true,
							.forgives_timers = true,
							.hides_stacks = true,
							.reads_sources = true },
					  .tally.settings = *settings,
					  .notices = notices,
					  .report.tally = &async->tally };
}

void async_listener_deinit(struct async_listener *async)
{
	async_report_deinit(&async->report);
	async_tally_deinit(&async->tally);
	error_free(async->error);
}
