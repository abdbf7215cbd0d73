#include "evidence/zip.h"

#include <stdatomic.h>
#include <zstd.h>

enum { LEVEL = 1, WORKER_BYTES = 32 << 10 /* less is done sooner than a thread wakes */ };

/* Each worker has a context of its own, and takes jobs until none is left. */
struct shift {
	struct zip *zip;
	enum zip_work work;
	struct zip_job *jobs;
	size_t count;
	atomic_size_t next;
};

static void pack(ZSTD_CCtx **context, struct zip_job *job)
{
	size_t size = job->size;

	*context = *context ? *context : ZSTD_createCCtx();
	if (*context && size)
		size = ZSTD_compressCCtx(*context, job->out, size - 1, job->in.data, job->in.size, LEVEL);
	if (!ZSTD_isError(size) && size < job->size)
		job->size = size;
	else if (job->size)
		memcpy(job->out, job->in.data, job->size);
	job->digest = sha256_of((struct slice){job->out, job->size});
}

static void unpack(ZSTD_DCtx **context, struct zip_job *job)
{
	if (job->in.size == job->size) {
		(void)slice_read(job->in, 0, job->out, job->size);
		return;
	}
	*context = *context ? *context : ZSTD_createDCtx();
	job->failed = !*context || ZSTD_decompressDCtx(*context, job->out, job->size, job->in.data,
	                                               job->in.size) != job->size;
}

static void take_jobs(void *context, size_t worker)
{
	struct shift *shift = context;

	for (size_t i; (i = atomic_fetch_add(&shift->next, 1)) < shift->count;) {
		struct zip_job *job = &shift->jobs[i];

		if (shift->work == ZIP_PACK)
			pack(&shift->zip->packers[worker], job);
		else if (shift->work == ZIP_UNPACK)
			unpack(&shift->zip->unpackers[worker], job);
		else
			job->digest = sha256_of(job->in);
	}
}

void zip_run(struct zip *zip, enum zip_work work, struct zip_job *jobs, size_t count)
{
	struct shift shift = {zip, work, jobs, count, 0};
	size_t bytes = 0;
	size_t workers;

	for (size_t i = 0; i < count; i++)
		bytes += work == ZIP_HASH ? jobs[i].in.size : jobs[i].size;
	workers = bytes / WORKER_BYTES < ZIP_WORKERS ? bytes / WORKER_BYTES + 1 : ZIP_WORKERS;
	crew_run(zip->crew, workers < count ? workers : count, take_jobs, &shift);
}

void zip_free(struct zip *zip)
{
	for (size_t i = 0; i < ZIP_WORKERS; i++) {
		(void)ZSTD_freeCCtx(zip->packers[i]);
		(void)ZSTD_freeDCtx(zip->unpackers[i]);
	}
}
