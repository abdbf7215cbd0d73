#include "verify/reading.h"

enum evidence_status verifier_read(struct verifier *verifier, struct evidence_reader *reader,
                                   struct error *err)
{
	const struct evidence_frame *frames;
	enum evidence_status status;
	size_t count;

	while ((status = evidence_read(reader, &frames, &count, err)) == EVIDENCE_FRAMES) {
		if (verifier_take(verifier, frames, count, err))
			continue;
		if (verifier_model_failed(verifier))
			return EVIDENCE_UNREADABLE;
		error_add_context(err, "what was signed is malformed");
		err->offset = evidence_offset(reader);
		return EVIDENCE_REJECTED;
	}
	return status;
}
