/* The loop of a benchmark's program. It reads a workload's name from each line of its input, and answers with
 * the seconds that one round took, a digest of the result, and the share of the round's steps that it ran.
 * The first argument, if any, is the share to aim for. A step's result must not depend on the steps before.
 */
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <iostream>
#include <string>

#include "../tests/gpu/fixtures/fixture.cuh"

struct Workload {
	const char *name;
	unsigned steps;
	std::function<void()> step;
};

template <size_t N> int serve(const Workload (&workloads)[N], const Results &results, int argc, char **argv)
{
	double share = argc > 1 ? atof(argv[1]) : 1;

	for (std::string name; std::getline(std::cin, name);) {
		const Workload &workload = find_case(workloads, name.c_str());
		long steps = std::max(1L, std::lround(workload.steps * share));

		CHECK(cudaMemset(results.words, 0, results.count * sizeof(*results.words)));
		finish_launch();
		auto start = std::chrono::steady_clock::now();
		for (long i = 0; i < steps; i++)
			workload.step();
		finish_launch();
		std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
		printf("%.9f %016llx %.9f\n", taken.count(), results.digest(),
		       (double)steps / workload.steps);
		fflush(stdout);
	}
	return 0;
}
