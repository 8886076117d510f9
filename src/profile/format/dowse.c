/* dowse's own recordings. They are written as they are made, and not from a profile: see record/file.h. */
#include <inttypes.h>

#include "base/clock.h"
#include "profile/fold.h"
#include "profile/format/import.h"
#include "record/file.h"
#include "record/namer.h"

struct reading {
	struct import *import;
	struct recording_reader reader;
};

static void reading_deinit(struct reading *reading)
{
	fold_free(&reading->reader.sinks);
	struct namer *namer = reading->reader.recording.namer;
	if (namer)
		namer->free(namer);
	recording_reader_deinit(&reading->reader);
}

/* Less than the whole magic, so that a file whose line ends were changed is told so. */
static bool detect(const char *head, UNUSED size_t size)
{
	return strncmp(head, RECORDING_MAGIC, strcspn(RECORDING_MAGIC, "\r")) == 0;
}

static struct error *read_block(void *state, struct span block)
{
	struct reading *reading = state;
	TRY(recording_read(&reading->reader, block.data, block.size));
	return import_check_nodes(reading->import->profile);
}

static struct error *read_recording(struct import *import)
{
	const struct read_options *options = import->options;
	AUTO(reading_deinit) struct reading reading = { .import = import };
	struct recording_reader *reader = &reading.reader;
	recording_reader_init(reader);
	reader->sinks = fold_new(import->profile, &(struct fold_options){ .count_samples = options->count_samples,
									  .most_nodes = IMPORT_MOST_NODES });
	reader->recording.namer = namer_for_saved_files(&(struct namer_options){
		.inlines = !options->no_inline, .lines = options->lines, .notices = options->notices });
	TRY(import_each_block(import, 0, read_block, &reading));
	bool is_cut = false;
	TRY(recording_read_end(reader, &is_cut));

	const struct profile *profile = import->profile;
	if (is_cut)
		notice(options->notices, NOTICE_WARNING,
		       "%s is cut short, as by kill -9 or a full disk; read its %" PRIu32
		       " whole chunk%s, which cover %.2f s",
		       import->name, reader->chunk_count, plural(reader->chunk_count),
		       (double)(profile->last_ns - profile->first_ns) / NS_PER_SECOND);
	if (reader->recording.end.lost && !profile->losses)
		notice(options->notices, NOTICE_WARNING, "%s: %" PRIu64 " samples were lost while it was recorded",
		       import->name, reader->recording.end.lost);
	return NULL;
}

const struct format format_dowse = {
	.name = "dowse",
	.title = "a dowse recording",
	.endings = { ".dowse" },
	.detect = detect,
	.read = read_recording,
	.is_recording = true,
};
