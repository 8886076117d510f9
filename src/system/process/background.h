/* One call on a thread of its own, for work that mostly waits or that another CPU can do meanwhile. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Embed it in the call's state, which must stay in place until background_wait(). A zeroed one has nothing to do. */
struct background {
	void (*call)(struct background *background);
	pthread_t thread;
	bool has_thread;
};

/* If no thread can be started, the call is made at once. */
void background_start(struct background *background, void (*call)(struct background *background));
/* May be called again. */
void background_wait(struct background *background);
