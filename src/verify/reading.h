/* Feeds a verifier from evidence. */
#ifndef WARPGUARD_VERIFY_READING_H
#define WARPGUARD_VERIFY_READING_H

#include "evidence/reader.h"
#include "verify/verifier.h"

/* Goes on for as long as there are frames. A model that cannot be read leaves the evidence unjudged, as a
 * file that cannot be read does: verifier_model_failed() tells the two apart. */
enum evidence_status verifier_read(struct verifier *verifier, struct evidence_reader *reader,
                                   struct error *err);

#endif
