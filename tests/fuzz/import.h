/* What the importers' fuzzers share: read the bytes, and put any profile that comes of them through the exporters. */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "profile/format/read.h"
#include "profile/render/render.h"
#include "profile/transform.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void must(struct error *error)
{
	if (error)
		abort();
}

/* A NULL `format` is detected. The size of the input picks the options, so that seeds are plain files. */
static inline int fuzz_import(const struct format *format, const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	must(fd_write_all(fd, "input", data, size));
	lseek(fd, 0, SEEK_SET);

	AUTO_PROFILE struct profile profile;
	profile_init(&profile, size % 8);
	struct read_options options = { .format = format, .count_samples = size % 7 == 0 };
	struct error *error = profile_read_fd(fd, "input", &options, &profile);
	if (error) {
		error_free(error);
		return 0;
	}

	AUTO_PROFILE struct profile transformed = { 0 };
	struct transforms transforms = { .fold_recursion = size % 5 == 0,
					 .no_threads = size % 11 == 0,
					 .reverse = size % 13 == 0 };
	must(profile_transform(&profile, &transforms, size % 3, &transformed));
	AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	for (const struct format *const *exporter = formats; *exporter; exporter++) {
		if ((*exporter)->write)
			must(format_write(*exporter, &transformed, &(struct render_options){ .flamechart = true },
					  nowhere, "output", false));
	}
	return 0;
}
