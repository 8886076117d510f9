/* Requests to block devices. bpf/provider/io.c says how the two probes are paired. */
#include "trace/provider/stable.h"

enum { MAX_IN_FLIGHT = 32768 };

static const struct stable_source submitted = STABLE_SOURCE("io_submitted", "block_bio_queue");
static const struct stable_source request_ended = {
	.type = { .entry = "io_request_ended",
		  .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
		  .fires_in_loop = true,
		  .attach = stable_attach,
		  .resolve = stable_resolve },
	.tracepoint = "block_rq_complete",
};
static const struct stable_source bio_ended = STABLE_SOURCE("io_bio_ended", "block_bio_complete");

static const struct probe_argument arguments[] = {
	{ 0, "struct dowse_io *", .translated = "bufinfo_t *" },
	{ 0, "struct dowse_io *", .translated = "devinfo_t *" },
	{ 0, "struct dowse_io *", .translated = "fileinfo_t *" },
	{ 0 },
};

static const struct stable_probe probes[] = {
	{ "done", SITE_IO_DONE, &request_ended, arguments, { &bio_ended, &submitted } },
	{ "start", SITE_IO_START, &submitted, arguments },
	{ 0 },
};

const struct stable_provider provider_io = {
	.provider = STABLE_PROVIDER("io"),
	.first_id = PROBE_IDS_STABLE + 100,
	.probes = probes,
	.memory = { BPF_MAP_TYPE_HASH, sizeof(uint64_t), sizeof(struct dowse_io), MAX_IN_FLIGHT },
};
