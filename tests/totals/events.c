/* Prints the events of a .dowse file, one to a line, and then what the recording says of its end. */
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "record/file.h"

static void print_chunk(UNUSED struct recording_sink *sink, const struct recording *recording)
{
	VEC_FOR (event, &recording->events) {
		const struct recorded_thread *thread = &recording->threads.items[event->thread];
		printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %u %u %u %u %u %d %s\n", event->time,
		       event->duration, event->weight, event->count, thread->pid, thread->tid, event->cpu, event->state,
		       event->cut, event->is_unsampled, recording->strings.items[thread->name]);
	}
	if (recording->is_over)
		printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", recording->end.elapsed_ns, recording->end.cpu_ns,
		       recording->end.lost);
}

static struct error *print_file(const char *path)
{
	AUTO_BUF struct buf bytes = { 0 };
	TRY(file_read_all(path, SIZE_MAX / 2, &bytes));
	struct recording_sink sink = { .take = print_chunk };
	AUTO(recording_reader_deinit) struct recording_reader reader;
	recording_reader_init(&reader);
	reader.sinks = &sink;
	TRY(recording_read(&reader, bytes.data, bytes.size));
	bool is_cut;
	return recording_read_end(&reader, &is_cut);
}

int main(int argc, char **argv)
{
	struct error *error = argc == 2 ? print_file(argv[1]) : error_new("usage: totals-events FILE");
	if (!error)
		return 0;
	fprintf(stderr, "%s\n", error->message);
	error_free(error);
	return 1;
}
