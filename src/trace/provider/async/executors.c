#include "trace/provider/async/executor.h"

extern const struct executor executor_tokio;

const struct executor *const executors[] = {
	&executor_tokio,
	NULL,
};
