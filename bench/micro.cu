/* Microbenchmarks that vary the work in a basic block, a loop's count, and the number of launches.
 * usage: micro [SHARE [CUBIN]]. The cubin is made of micro_kernels.cu; by default it lies beside the program.
 */
#include "worker.cuh"

enum { BLOCKS = 528, THREADS = 256, USUAL_COUNT = 64, USUAL_STEPS = 100, LOOPS_IN_A_ROUND = 8192 };

struct Library {
	cudaLibrary_t handle;

	explicit Library(const std::string &path)
	{
		CHECK(cudaLibraryLoadFromFile(&handle, path.c_str(), nullptr, nullptr, 0, nullptr, nullptr,
		                              0));
	}
	Library(const Library &) = delete;
	~Library()
	{
		cudaLibraryUnload(handle);
	}

	std::function<void()> launcher(const char *name, unsigned *results, unsigned count) const
	{
		cudaKernel_t kernel;

		CHECK(cudaLibraryGetKernel(&kernel, handle, name));
		return [=]() mutable {
			void *arguments[] = {&results, &count};
			CHECK(cudaLaunchKernel((const void *)kernel, BLOCKS, THREADS, arguments));
		};
	}
};

int main(int argc, char **argv)
{
	const std::string path = argc > 2 ? argv[2] : std::string(argv[0]) + ".cubin";
	Results results(BLOCKS * THREADS);
	Library library(path);

	auto work = [&](const char *name, const char *kernel) {
		return Workload{name, USUAL_STEPS, library.launcher(kernel, results.words, USUAL_COUNT)};
	};
	auto loops = [&](const char *name, unsigned count) {
		return Workload{name, LOOPS_IN_A_ROUND / count,
		                library.launcher("work_256", results.words, count)};
	};
	/* Each round loads the image anew, so that few launches bear the cost of that. */
	auto launches = [&](const char *name, unsigned count) {
		return Workload{name, 1, [&, count] {
					Library fresh(path);
					auto launch = fresh.launcher("work_256", results.words, 16);

					for (unsigned i = 0; i < count; i++)
						launch();
					finish_launch();
				}};
	};
	const Workload workloads[] = {
		work("work-4", "work_4"),      work("work-32", "work_32"),
		work("work-256", "work_256"),  work("work-2048", "work_2048"),
		loops("loops-2", 2),           loops("loops-16", 16),
		loops("loops-128", 128),       loops("loops-1024", 1024),
		launches("launches-1", 1),     launches("launches-10", 10),
		launches("launches-100", 100), launches("launches-1000", 1000),
	};

	return serve(workloads, results, argc, argv);
}
