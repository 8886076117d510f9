#include "system/process/background.h"

#include "base/helper_thread.h"

static void *run(void *argument)
{
	struct background *background = argument;
	background->call(background);
	return NULL;
}

void background_start(struct background *background, void (*call)(struct background *background))
{
	background->call = call;
	background->has_thread = helper_thread_start(run, background, &background->thread) == 0;
	if (!background->has_thread)
		call(background);
}

void background_wait(struct background *background)
{
	if (background->has_thread)
		pthread_join(background->thread, NULL);
	background->has_thread = false;
}
