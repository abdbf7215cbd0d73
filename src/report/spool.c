#include "report/spool.h"

#include <stdlib.h>

bool spool_open(struct spool *spool)
{
	*spool = (struct spool){0};
	spool->stream = open_memstream(&spool->text, &spool->size);
	return spool->stream != NULL;
}

bool spools_open(struct spool *spools, size_t count)
{
	bool opened = true;

	for (size_t i = 0; i < count; i++)
		opened &= spool_open(&spools[i]);
	for (size_t i = 0; !opened && i < count; i++)
		(void)spool_close(&spools[i], NULL);
	return opened;
}

bool spool_close(struct spool *spool, FILE *out)
{
	if (!spool->stream)
		return true;
	bool whole = !ferror(spool->stream);

	whole &= fclose(spool->stream) == 0 && spool->text;
	if (whole && out)
		(void)fwrite(spool->text, 1, spool->size, out);
	free(spool->text);
	*spool = (struct spool){0};
	return whole;
}
