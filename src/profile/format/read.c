#include "profile/format/read.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

#include "profile/format/import.h"
#include "profile/transform.h"

/* Files that people take for a profile that dowse reads, and what to do with each. */
static const struct {
	const char *magic;
	const char *what;
	const char *remedy;
} near_misses[] = {
	{ "PERFILE2", "a perf.data file",
	  "Use `dowse flame --perfdata FILE`, or `perf script -i FILE | dowse convert -`." },
	{ "\x28\xb5\x2f\xfd", "zstd data", "Pipe it through zstdcat." },
	{ "\xfd\x37zXZ", "xz data", "Pipe it through xzcat." },
	{ "BZh9", "bzip2 data", "Pipe it through bzcat." },
	{ "PK\x03\x04", "a zip archive", "Unpack it first." },
	{ "\x1f\x8b", "gzip data inside gzip data", "Pipe it through zcat." },
	{ "{\\rtf", "rich text", "Save it as plain text (in TextEdit: Format, Make Plain Text)." },
	{ "\177ELF", "a program", "To profile it, use `dowse flame -- PROGRAM`." },
};

static struct error *explain_unknown(const char *head)
{
	if (strstr(head, "<svg") || strcasestr(head, "<html"))
		return error_hint(error_new("this is a picture or a web page, not a profile"),
				  "Convert the profile that it was made from.");
	AUTO_BUF struct buf names = { 0 };
	format_list_names(true, &names);
	const char *line = head + strspn(head, " \t\r\n");
	int shown = strcspn(line, "\r\n");
	return error_hint(error_new("unknown format; it starts: %.*s", MIN(shown, 60), line),
			  "dowse reads %s. If it is one of these, name it with --from.", names.data);
}

static const struct format *detect_format(const struct buf *head)
{
	for (const struct format *const *format = formats; *format; format++) {
		if ((*format)->detect && (*format)->detect(head->data, head->size))
			return *format;
	}
	return NULL;
}

static struct error *refuse_near_miss(const char *head)
{
	for (size_t i = 0; i < ARRAY_LEN(near_misses); i++) {
		if (text_starts_with(head, near_misses[i].magic))
			return error_hint(error_new("this is %s", near_misses[i].what), "%s", near_misses[i].remedy);
	}
	/* Its call graphs look enough like frames to be misread. */
	if (strstr(head, "\n# Event count (approx.): "))
		return error_hint(error_new("this is the output of `perf report`, not of `perf script`"),
				  "Use `perf script | dowse convert -`.");
	return NULL;
}

static void import_deinit(struct import *import)
{
	input_close(&import->input);
	buf_deinit(&import->head);
	vec_deinit(&import->stack);
	table_deinit(&import->plain_names);
	table_deinit(&import->passed_over);
	buf_deinit(&import->scratch);
}

static struct error *report_choice(const struct import *import)
{
	AUTO_BUF struct buf others = { 0 };
	TABLE_FOR (entry, &import->passed_over)
		buf_printf(&others, "%s%s", others.size ? ", " : "", (const char *)entry->key);
	const char *wanted = import->options->event;
	if (wanted && !import->chosen && others.size)
		return error_new("there is no '%s' in it; --event may be %s", wanted, others.data);
	if (wanted && !import->chosen)
		notice(import->options->notices, NOTICE_WARNING, "%s: --event has no effect on it", import->name);
	if (!wanted && others.size)
		notice(import->options->notices, NOTICE_WARNING, "%s: read %s and left out %s; --event chooses",
		       import->name, import->chosen, others.data);
	return NULL;
}

static bool has_weight(const struct profile *profile)
{
	VEC_FOR (node, &profile->nodes) {
		if (node->weight > 0 || node->before > 0)
			return true;
	}
	return false;
}

static struct error *conclude(struct import *import, const struct format *format)
{
	if (import->complaints > IMPORT_COMPLAINTS_SHOWN)
		notice(import->options->notices, NOTICE_WARNING, "%s: skipped %" PRIu64 " bad lines in all",
		       import->name, import->complaints);
	TRY(report_choice(import));
	if (import->options->count_samples) {
		struct profile_totals totals = profile_totals(import->profile);
		if (!totals.count && import->profile->nodes.count > 1)
			return error_new("it has %s but no count of samples, so --samples cannot be used",
					 import->profile->unit_name);
		if (import->profile->unit == UNIT_NANOSECONDS && totals.count && !import->profile->has_waits)
			import->profile->period_ns = (uint64_t)round(import->weight_read / (double)totals.count);
		import->profile->stays_in_samples = true;
		profile_set_unit(import->profile, UNIT_SAMPLES, NULL);
	}
	if (!has_weight(import->profile))
		return error_new("found no samples, reading it as %s", format->title);
	return NULL;
}

static struct error *run_import(struct import *import, int fd)
{
	TRY(input_open(fd, &import->input));
	TRY(input_peek(import->input, &import->head));
	if (strspn(buf_text(&import->head), " \t\r\n") == import->head.size && import->head.size < INPUT_HEAD_SIZE)
		return error_new("the input is empty");

	TRY(refuse_near_miss(import->head.data));
	const struct format *format = import->options->format ? import->options->format : detect_format(&import->head);
	/* In UTF-16, one of the first two bytes is zero, which it is in no other text. */
	if (import->head.size >= 2 && (!import->head.data[0] || !import->head.data[1]) && format != &format_pprof)
		return error_hint(
			error_new("it starts with a zero byte, as UTF-16 with no byte order mark does"),
			"If it is that, pipe it through `iconv -f UTF-16LE -t UTF-8`, or the same with UTF-16BE.");
	if (!format)
		return explain_unknown(import->head.data);
	notice(import->options->notices, NOTICE_DETAIL, "%s: reading %s", import->name, format->title);
	TRY(format->read(import));

	return conclude(import, format);
}

struct error *profile_read_fd(int fd, const char *name, const struct read_options *options, struct profile *profile)
{
	AUTO_PROFILE struct profile fresh;
	profile_init(&fresh, profile->keep);
	AUTO(import_deinit) struct import import = { .name = name, .options = options, .profile = &fresh, .scale = 1 };
	TRY(error_wrap(run_import(&import, fd), "%s", name));
	if (profile->nodes.count > 1 && profile->unit == fresh.unit &&
	    profile_lacks_rate(profile) != profile_lacks_rate(&fresh))
		notice(options->notices, NOTICE_WARNING,
		       "%s: not every profile tells its sampling rate, so their counts are added as they are", name);
	if (profile->nodes.count > 1)
		return error_wrap(profile_merge(profile, &fresh), "cannot merge %s", name);

	struct profile empty = *profile;
	*profile = fresh;
	fresh = empty;
	return NULL;
}

static struct error *explain_folder(int fd, const char *path)
{
	bool is_bundle = text_ends_with(path, ".trace") || text_ends_with(path, ".trace/") ||
			 faccessat(fd, "form.template", F_OK, 0) == 0;
	if (!is_bundle)
		return error_new("%s is a folder, not a profile", path);
	return error_hint(error_new("%s is an Instruments .trace bundle, which only Xcode can read", path),
			  "Export it, and convert the result:\n"
			  "  xcrun xctrace export --input '%s' "
			  "--xpath '/trace-toc/run[@number=\"1\"]/data/table[@schema=\"time-profile\"]' > profile.xml",
			  path);
}

struct error *profile_read_path(const char *path, const struct read_options *options, struct profile *profile)
{
	if (text_equal(path, "-"))
		return profile_read_fd(STDIN_FILENO, "stdin", options, profile);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return error_errno(errno, "failed to open %s", path);
	return S_ISDIR(status.st_mode) ? explain_folder(fd, path) : profile_read_fd(fd, path, options, profile);
}
