#include "trace/provider/async/executor.h"

extern const struct executor executor_async_task, executor_block_on, executor_tokio;

const struct executor *const executors[] = {
	&executor_tokio,
	&executor_async_task,
	&executor_block_on,
	NULL,
};
