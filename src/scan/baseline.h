/* An earlier scan's JSON, as the findings that are already known. */
#ifndef WARPGUARD_SCAN_BASELINE_H
#define WARPGUARD_SCAN_BASELINE_H

#include "scan/ledger.h"

/* Takes any layout and key order. After a failure the ledger holds a part of it. */
bool baseline_read(struct ledger *ledger, struct slice json, struct error *err);

#endif
