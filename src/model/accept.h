/* Makes a model allow the launches that a JSON report lists as violations of class C, D or E. */
#ifndef WARPGUARD_MODEL_ACCEPT_H
#define WARPGUARD_MODEL_ACCEPT_H

#include "model/model.h"

enum acceptance { ACCEPTED, ALLOWED_ALREADY, NOT_ACCEPTED };

struct accepted {
	enum acceptance outcome;
	char violation;
	const char *symbol;
	const char *text; /* the site and the shape; or why it is not accepted, and what to do */
};

struct accept_visitor {
	/* For each violation, once the model is saved. */
	void (*on_violation)(void *context, const struct accepted *accepted);
	void *context;
};

/* `*unlisted` is the number of violations that the report only counts. If it fails, nothing was saved. */
bool model_accept(struct model *model, const char *report, const struct accept_visitor *visitor,
                  uint64_t *unlisted, struct error *err);

#endif
