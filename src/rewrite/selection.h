/* Which sites the user's options ask us to check, and which functions that involves. */
#ifndef WARPGUARD_REWRITE_SELECTION_H
#define WARPGUARD_REWRITE_SELECTION_H

#include "analysis/program.h"
#include "rewrite/rewrite.h"

/* Leaves exactly the sites to check `protectable`. Sets `involved`, by function, for those that hold or
 * reach such a site and for all that they call. False when memory ran out. */
bool select_sites(struct program *program, const struct rewrite_options *options, bool *involved);

#endif
