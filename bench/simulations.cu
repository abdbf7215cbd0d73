/* Small programs in the manner of SPECaccel. Every sum is taken in a fixed order, so results repeat. */
#include <utility>

#include "worker.cuh"

enum { THREADS = 256, SIDE = 2048, CELLS = SIDE * SIDE, DIRECTIONS = 9, RESULTS = 1 << 16, STEPS = 10 };

static __device__ unsigned thread_id()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

/* From 1 to 2, with no pattern that matters. */
__global__ void scatter(double *values)
{
	unsigned bits = thread_id() * 0x9e3779b1U;

	values[thread_id()] = 1 + ((bits ^ bits >> 15) * 0x85ebca6bU >> 8) / 16777216.0;
}

__global__ void sample(unsigned *results, const double *values, unsigned count)
{
	double value = values[(size_t)thread_id() * count / RESULTS];

	if (!isfinite(value))
		__trap();
	results[thread_id()] = __double2loint(value) ^ __double2hiint(value);
}

/* Heat in a box of 256 x 256 x 64 whose faces stay as they are. */
__global__ void diffuse(double *next, const double *now)
{
	constexpr unsigned row = 256, plane = row * row;
	unsigned at = thread_id(), x = at % row, y = at / row % row, z = at / plane;

	if (x == 0 || y == 0 || z == 0 || x == row - 1 || y == row - 1 || z == CELLS / plane - 1) {
		next[at] = now[at];
		return;
	}
	next[at] = 0.4 * now[at] + 0.1 * (now[at - 1] + now[at + 1] + now[at - row] + now[at + row] +
	                                  now[at - plane] + now[at + plane]);
}

/* Lattice Boltzmann, D2Q9, on a torus with a round obstacle. Direction d moves by (d % 3 - 1, d / 3 - 1). */
__global__ void stream_and_collide(double *next, const double *now)
{
	int x = thread_id() % SIDE, y = thread_id() / SIDE;
	bool solid = (x - SIDE / 4) * (x - SIDE / 4) + (y - SIDE / 2) * (y - SIDE / 2) < 200 * 200;
	double f[DIRECTIONS], density = 0, ux = 0, uy = 0;

	for (int d = 0; d < DIRECTIONS; d++) {
		int dx = d % 3 - 1, dy = d / 3 - 1;

		f[d] = now[d * CELLS + (y - dy + SIDE) % SIDE * SIDE + (x - dx + SIDE) % SIDE];
		density += f[d];
		ux += dx * f[d];
		uy += dy * f[d];
	}
	if (solid) {
		for (int d = 0; d < DIRECTIONS; d++)
			next[d * CELLS + thread_id()] = f[DIRECTIONS - 1 - d];
		return;
	}
	ux /= density;
	uy /= density;
	for (int d = 0; d < DIRECTIONS; d++) {
		int dx = d % 3 - 1, dy = d / 3 - 1;
		double along = 3 * (dx * ux + dy * uy), weight = (dx ? 1 : 4) * (dy ? 1 : 4) / 36.0;
		double rest = weight * density * (1 + along + along * along / 2 - 1.5 * (ux * ux + uy * uy));

		next[d * CELLS + thread_id()] = f[d] + 0.8 * (rest - f[d]);
	}
}

enum { ATOMS = 1 << 15 };

/* Moves each atom along the softened Lennard-Jones force of all the others within a cut-off. */
__global__ void move_atoms(double3 *next, const double3 *now)
{
	__shared__ double3 tile[THREADS];
	double3 own = now[thread_id()], force = {};

	for (unsigned first = 0; first < ATOMS; first += THREADS) {
		tile[threadIdx.x] = now[first + threadIdx.x];
		__syncthreads();
		for (double3 other : tile) {
			double3 d = {own.x - other.x, own.y - other.y, own.z - other.z};
			double square = (d.x * d.x + d.y * d.y + d.z * d.z) * 1000;

			if (square > 6.25)
				continue;
			double inverse = 1 / (square + 0.5), sixth = inverse * inverse * inverse;
			double push = (2 * sixth - 1) * sixth * inverse;
			force = {force.x + push * d.x, force.y + push * d.y, force.z + push * d.z};
		}
		__syncthreads();
	}
	next[thread_id()] = {own.x + 1e-4 * force.x, own.y + 1e-4 * force.y, own.z + 1e-4 * force.z};
}

__global__ void laplace(double *out, const double *in)
{
	unsigned at = thread_id(), x = at % SIDE, y = at / SIDE;

	out[at] = 4 * in[at] - (x > 0 ? in[at - 1] : 0) - (x < SIDE - 1 ? in[at + 1] : 0) -
	          (y > 0 ? in[at - SIDE] : 0) - (y < SIDE - 1 ? in[at + SIDE] : 0);
}

/* Each block sums its share of a * b, or of a alone. */
__global__ void sum(double *sums, const double *a, const double *b, unsigned count)
{
	__shared__ double parts[THREADS];
	double part = 0;

	for (unsigned at = thread_id(); at < count; at += gridDim.x * blockDim.x)
		part += b ? a[at] * b[at] : a[at];
	parts[threadIdx.x] = part;
	for (unsigned half = THREADS / 2; half > 0; half /= 2) {
		__syncthreads();
		if (threadIdx.x < half)
			parts[threadIdx.x] += parts[threadIdx.x + half];
	}
	if (threadIdx.x == 0)
		sums[blockIdx.x] = parts[0];
}

/* out = a + sign * over / under * b */
__global__ void combine(double *out, const double *a, const double *b, double sign, const double *over,
                        const double *under)
{
	out[thread_id()] = a[thread_id()] + sign * *over / *under * b[thread_id()];
}

template <unsigned Number> __global__ void nudge(double *values)
{
	values[thread_id()] = values[thread_id()] * (1 - 1.0 / (Number + 1000)) + 1.0 / (Number + 2);
}

struct Simulations {
	Results results{RESULTS};
	double *a, *b;

	Simulations()
	{
		CHECK(cudaMalloc(&a, sizeof(double) * DIRECTIONS * CELLS));
		CHECK(cudaMalloc(&b, sizeof(double) * DIRECTIONS * CELLS));
	}

	/* Runs `advance(next, now)` there and back, `times` times, on `count` values. */
	template <typename Advance> void iterate(unsigned count, unsigned times, Advance advance)
	{
		scatter<<<count / THREADS, THREADS>>>(a);
		for (unsigned i = 0; i < times; i++) {
			advance(b, a);
			advance(a, b);
		}
		sample<<<RESULTS / THREADS, THREADS>>>(results.words, a, count);
	}

	void dot(double *result, const double *left, const double *right)
	{
		constexpr unsigned blocks = 1024;

		sum<<<blocks, THREADS>>>(b + CELLS, left, right, CELLS);
		sum<<<1, THREADS>>>(result, b + CELLS, nullptr, blocks);
	}

	/* Solves Poisson's equation, part of the way. */
	void conjugate_gradient()
	{
		constexpr unsigned blocks = CELLS / THREADS;
		double *x = a, *r = a + CELLS, *p = a + 2 * CELLS, *q = a + 3 * CELLS;
		double *old_norm = b, *norm = b + 1, *curvature = b + 2;

		CHECK(cudaMemsetAsync(x, 0, sizeof(double) * CELLS));
		scatter<<<blocks, THREADS>>>(r);
		scatter<<<blocks, THREADS>>>(p);
		dot(norm, r, r);
		for (unsigned i = 0; i < 25; i++) {
			laplace<<<blocks, THREADS>>>(q, p);
			dot(curvature, p, q);
			combine<<<blocks, THREADS>>>(x, x, p, 1, norm, curvature);
			combine<<<blocks, THREADS>>>(r, r, q, -1, norm, curvature);
			std::swap(norm, old_norm);
			dot(norm, r, r);
			combine<<<blocks, THREADS>>>(p, r, p, 1, norm, old_norm);
		}
		sample<<<RESULTS / THREADS, THREADS>>>(results.words, x, CELLS);
	}

	template <unsigned... Numbers> void nudge_all(std::integer_sequence<unsigned, Numbers...>)
	{
		void (*kernels[])(double *) = {nudge<Numbers>...};

		iterate(RESULTS, 8, [&](double *, double *) {
			for (auto kernel : kernels)
				kernel<<<RESULTS / THREADS, THREADS>>>(a);
		});
	}
};

int main(int argc, char **argv)
{
	Simulations all;
	auto on_cells = [](auto kernel) {
		return [=](double *next, double *now) { kernel<<<CELLS / THREADS, THREADS>>>(next, now); };
	};
	auto on_atoms = [](double *next, double *now) {
		move_atoms<<<ATOMS / THREADS, THREADS>>>((double3 *)next, (double3 *)now);
	};
	const Workload workloads[] = {
		{"stencil", STEPS, [&] { all.iterate(CELLS, 60, on_cells(diffuse)); }},
		{"lattice-boltzmann", STEPS,
	         [&] { all.iterate(DIRECTIONS * CELLS, 10, on_cells(stream_and_collide)); }},
		{"molecular-dynamics", STEPS, [&] { all.iterate(3 * ATOMS, 1, on_atoms); }},
		{"conjugate-gradient", STEPS, [&] { all.conjugate_gradient(); }},
		{"short-kernels", STEPS, [&] { all.nudge_all(std::make_integer_sequence<unsigned, 100>()); }},
	};

	return serve(workloads, all.results, argc, argv);
}
