/* The types of the futures that are given to block_on. */
#pragma once

#include "binary/future/types.h"

/* F, for a variable that is a Pin<&mut F>. */
MUST_USE bool find_pinned_type(Dwarf_Die *variable, Dwarf_Die *out);
/* That of a block_on's last generic argument. */
MUST_USE bool find_given_type(Dwarf_Die *block_on, Dwarf_Die *out);
/* Goes into what runs an executor around the user's future, whose type is spelt so. Only a poll has put it there. */
struct rust_member find_users_future(Dwarf_Die *type, const char *spelling);
