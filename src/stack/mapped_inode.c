/*
 * overlayfs gives stat() one inode number for a file's lower and upper copies. A mapping is of one of them, and which
 * number the kernel shows for it differs between releases, and between /proc and perf. So dowse maps the file itself,
 * and has the kernel describe that in the same way. From Linux 6.8, /proc shows the overlay's number there too, and
 * only the page frames, which root may read, tell the copies apart.
 */
#include "stack/mapped_inode.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "system/kernel/perf_event.h"

enum { ENTRIES_AT_ONCE = 512, PAGES_SEARCHED = 1 << 16, RING_PAGES = 4 };

/* Of an entry of /proc/PID/pagemap. */
#define PRESENT_AND_OF_FILE (1ULL << 63 | 1ULL << 61)
#define FRAME_MASK ((1ULL << 55) - 1)

static void unmap_page(void **page)
{
	if (*page != MAP_FAILED)
		munmap(*page, getpagesize());
}

static void *map_page(int fd, uint64_t offset)
{
	return mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, offset);
}

static uint64_t frame_of(uint64_t entry)
{
	return (entry & PRESENT_AND_OF_FILE) == PRESENT_AND_OF_FILE ? entry & FRAME_MASK : 0;
}

static uint64_t read_frame(int pagemap, uint64_t address)
{
	uint64_t entry;
	off_t at = address / getpagesize() * sizeof(entry);
	return pread(pagemap, &entry, sizeof(entry), at) == sizeof(entry) ? frame_of(entry) : 0;
}

/* A page of the mapping that is in memory and has not been written to, or 0. */
static uint64_t find_resident_page(int pagemap, const struct mapped_file *mapped)
{
	uint64_t size = getpagesize(), first = mapped->start / size;
	uint64_t end = MIN(mapped->end / size, first + PAGES_SEARCHED), entries[ENTRIES_AT_ONCE];
	for (uint64_t page = first; page < end; page += ENTRIES_AT_ONCE) {
		ssize_t got = pread(pagemap, entries, MIN(end - page, ENTRIES_AT_ONCE) * sizeof(*entries),
				    page * sizeof(*entries));
		for (ssize_t i = 0; i < got / (ssize_t)sizeof(*entries); i++) {
			if (frame_of(entries[i]))
				return (page + i) * size;
		}
	}
	return 0;
}

/* False if the frames cannot be compared. */
static bool compare_frames(int fd, const struct mapped_file *mapped, bool *are_same)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/pagemap", mapped->pid);
	AUTO_CLOSE int theirs = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int ours = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t address = find_resident_page(theirs, mapped);
	if (!address)
		return false;
	uint64_t frame = read_frame(theirs, address);
	AUTO(unmap_page) void *page = map_page(fd, address - mapped->start + mapped->offset);
	uint64_t our_frame = page == MAP_FAILED ? 0 : read_frame(ours, (uintptr_t)page);
	*are_same = frame == our_frame;
	/* The kernel may move a page at any time. */
	return frame && our_frame && frame == read_frame(theirs, address);
}

/* Probes can have made every page of a small program's code private, so the file's other mappings are tried too. */
static bool compare_any_frames(int fd, const struct mapped_file *mapped, bool *are_same)
{
	if (compare_frames(fd, mapped, are_same))
		return true;
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	error_free(proc_maps_read(mapped->pid, &maps));
	for (struct mapped_file other; proc_maps_next(&maps, &other);) {
		if (other.device == mapped->device && other.inode == mapped->inode &&
		    compare_frames(fd, &other, are_same))
			return true;
	}
	return false;
}

static bool proc_shows_same(int fd, const struct mapped_file *mapped)
{
	AUTO(unmap_page) void *page = map_page(fd, 0);
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	error_free(proc_maps_read(getpid(), &maps));
	for (struct mapped_file ours; proc_maps_next(&maps, &ours);) {
		if ((uintptr_t)page >= ours.start && (uintptr_t)page < ours.end)
			return ours.device == mapped->device && ours.inode == mapped->inode;
	}
	return false;
}

static bool perf_shows_same(int fd, const struct mapped_file *mapped)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .disabled = true,
					      .exclude_kernel = true,
					      .mmap_data = true,
					      .mmap2 = true };
	AUTO_CLOSE int event = -1;
	error_free(perf_event_open(&attr, 0, -1, &event));
	size_t page_size = getpagesize(), ring_size = (1 + RING_PAGES) * page_size;
	char *ring = mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	if (ring == MAP_FAILED)
		return proc_shows_same(fd, mapped);
	ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
	AUTO(unmap_page) void *page = map_page(fd, 0);
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, size, offset;
		uint32_t major, minor;
		uint64_t inode;
	} record;
	memcpy(&record, ring + page_size, sizeof(record));
	munmap(ring, ring_size);
	return record.header.type == PERF_RECORD_MMAP2 && record.start == (uintptr_t)page &&
	       makedev(record.major, record.minor) == mapped->device && record.inode == mapped->inode;
}

bool is_mapped_inode(int fd, const struct mapped_file *mapped)
{
	/* By the time that a record is read, its addresses may hold something else. */
	if (mapped->time)
		return perf_shows_same(fd, mapped);
	bool are_same;
	return compare_any_frames(fd, mapped, &are_same) ? are_same : proc_shows_same(fd, mapped);
}
