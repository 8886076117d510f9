/* Making one profile from others. Times and sample order are carried along. */
#pragma once

#include "base/notice.h"
#include "profile/profile.h"

/* Applied in this order. Patterns are extended regular expressions, searched for in frame names. */
struct transforms {
	bool no_inline;		       /* Drop inlined frames. */
	bool no_wakers;		       /* Drop wakers' frames. */
	struct string_list focus;      /* Keep only the stacks that have a match for one of these. */
	struct string_list ignore;     /* Drop the stacks that have a match for one of these. */
	struct string_list skip_after; /* Exact names: drop the callers of the innermost frame so named. */
	bool keeps_threads;	       /* But not the thread's name. */
	bool hide_runtime;	       /* Drop the frames that only carry control to a Rust program's own code. */
	bool no_threads;	       /* Drop thread names, which merges threads. */
	bool no_order;		       /* Forget the order of samples, which merges threads of one name. */
	bool fold_recursion;	       /* A frame, or a short run of them, that repeats at once appears once. */
	bool reverse;		       /* Leaves become roots. */
	bool normalize;		       /* In a diff, scale the older profile to the total of the newer. */
	double factor;		       /* Multiplies weights; 0 stands for 1. */
};

/* When two frames are the same. */
enum frame_identity {
	IDENTITY_EXACT,	   /* All fields count. */
	IDENTITY_FUNCTION, /* Name and kind, as with KEEP_NAMES_ONLY. */
	IDENTITY_LINE,	   /* The same, with " (FILE:LINE)" added to the names that have one. */
};

/* Reports a bad pattern, so that it need not wait for the end of a recording. */
MUST_USE struct error *transforms_check(const struct transforms *transforms);
/* "--focus", "--ignore" or both, for a message. */
const char *transforms_name_filters(const struct transforms *transforms);
/* Warns of each --skip-after that names no frame. */
void transforms_warn_of_absent_roots(const struct transforms *transforms, const struct profile *profile,
				     struct notices *notices);
/* Whether profile_transform() would make a mere copy. */
bool transforms_are_idle(const struct profile *profile, const struct transforms *transforms,
			 enum frame_identity identity);
/* Initialises `out`, unless it fails. */
MUST_USE struct error *profile_transform(const struct profile *profile, const struct transforms *transforms,
					 enum frame_identity identity, struct profile *out);

/* For both, units must agree, except that samples at a known rate become nanoseconds if the other profile needs it. */

/* Adds `from` to `into`. */
MUST_USE struct error *profile_merge(struct profile *into, const struct profile *from);
/* Makes `after` a diff, whose `before` weights are those of `before`. Renamed threads and modules take their new names.
 */
MUST_USE struct error *profile_diff(struct profile *after, const struct profile *before, struct notices *notices);
/* Whether it has counts that may stand for any length of time. */
bool profile_lacks_rate(const struct profile *profile);
