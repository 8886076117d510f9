/* TCP connections and their segments. */
#include "trace/provider/stable.h"

static const struct stable_source state_set = STABLE_SOURCE("tcp_state_set", "inet_sock_set_state");
static const struct stable_source reset = STABLE_SOURCE("tcp_reset_received", "tcp_receive_reset");
static const struct stable_source received = STABLE_SOURCE("tcp_segment_received", "tcp_probe");
/* TCP itself has no tracepoint on its way out. */
static const struct stable_source queued = STABLE_SOURCE("tcp_packet_queued", "net_dev_queue");

static const struct probe_argument arguments[] = {
	{ 0, "struct sk_buff *", .translated = "pktinfo_t *" },
	{ 1, "struct sock *", .translated = "csinfo_t *" },
	{ 2, "struct dowse_tcp *", .translated = "ipinfo_t *" },
	{ 2, "struct dowse_tcp *", .translated = "tcpsinfo_t *" },
	{ 2, "struct dowse_tcp *", .translated = "tcpinfo_t *" },
	{ 5, "int", .translated = "tcplsinfo_t *" },
	{ 0 },
};

static const struct stable_probe probes[] = {
	{ "accept-established", SITE_ACCEPT_ESTABLISHED, &state_set, arguments },
	{ "connect-established", SITE_CONNECT_ESTABLISHED, &state_set, arguments },
	{ "connect-refused", SITE_CONNECT_REFUSED, &reset, arguments },
	{ "connect-request", SITE_CONNECT_REQUEST, &state_set, arguments },
	{ "receive", SITE_RECEIVE, &received, arguments },
	{ "send", SITE_SEND, &queued, arguments },
	{ "state-change", SITE_STATE_CHANGE, &state_set, arguments },
	{ 0 },
};

const struct stable_provider provider_tcp = {
	.provider = STABLE_PROVIDER("tcp"),
	.first_id = PROBE_IDS_STABLE + 150,
	.probes = probes,
	.memory = { BPF_MAP_TYPE_PERCPU_ARRAY, sizeof(uint32_t), sizeof(struct sent_segment), 1 },
};
