/* The files of --cp and --nameattr. */
#include <sys/mman.h>

#include "base/file.h"
#include "profile/render/render.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("names", MFD_CLOEXEC);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	error_free(fd_write_all(fd, path, data, size));
	error_free(render_check_options(&(struct render_options){ .palette_file = path }));
	error_free(render_check_options(&(struct render_options){ .attribute_file = path }));
	return 0;
}
