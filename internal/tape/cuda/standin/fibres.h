// What tape.cu needs of CUDA, on a CPU. Each thread is a fibre, and a warp's lanes take turns between its shuffles.
#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <memory>
#include <ucontext.h>
#include <vector>

namespace {

struct Index { int x; } threadIdx, blockIdx, gridDim;
struct Fibre { jmp_buf at; };
struct Warp {
	Fibre lanes[32];
	uint64_t slots[2][32];
	int turns[32] = {};
	bool done = false;
};
std::vector<Warp> warps;
std::vector<unsigned> waiting; // warps that have reached a barrier, for each block
int warpsEach, running;
Fibre launcher;

void become(int fibre) {
	running = fibre;
	threadIdx.x = fibre % (32 * warpsEach);
	blockIdx.x = fibre / (32 * warpsEach);
}

Fibre &fibre(int i) { return warps[i / 32].lanes[i % 32]; }

void switchTo(int next) {
	if (_setjmp(fibre(running).at)) return;
	become(next);
	_longjmp(fibre(next).at, 1);
}

// Only lane 0 ever leaves its warp.
void otherWarp() {
	for (size_t k = 1; k <= warps.size(); k++)
		if (int w = (running / 32 + k) % warps.size(); !warps[w].done) return switchTo(32 * w);
	_longjmp(launcher.at, 1);
}

void __syncwarp() { switchTo(running / 32 * 32 + (running + 1) % 32); }

void __syncthreads() {
	__syncwarp();
	if (running % 32 == 0) {
		unsigned round = waiting[blockIdx.x]++ / warpsEach;
		while (waiting[blockIdx.x] / warpsEach == round) otherWarp();
	}
	__syncwarp();
}

template <class T> T __shfl_sync(unsigned, T v, int from, int width = 32) {
	Warp &w = warps[running / 32];
	int lane = running % 32;
	uint64_t *slots = w.slots[w.turns[lane]++ % 2];
	memcpy(slots + lane, &v, sizeof v);
	__syncwarp();
	memcpy(&v, slots + lane / width * width + from, sizeof v);
	return v;
}

double __shfl_xor_sync(unsigned all, double v, int by) { return __shfl_sync(all, v, running % 32 ^ by); }
void arrive(unsigned *count) { ++*count; }
unsigned arrived(unsigned *count) { return otherWarp(), *count; }
float __frcp_rn(float x) { return 1 / x; }
double rsqrt(double x) { return 1 / sqrt(x); }
using std::max, std::min;

double __hiloint2double(int high, int low) {
	uint64_t bits = uint64_t(uint32_t(high)) << 32 | uint32_t(low);
	double x;
	memcpy(&x, &bits, 8);
	return x;
}

#define __device__
#define __global__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#include "../tape.cu"

Arguments arguments;

void thread() {
	if (!_setjmp(fibre(running).at)) _longjmp(launcher.at, 1);
	run(arguments);
	__syncwarp();
	warps[running / 32].done = true;
	otherWarp();
}

// Runs the kernel to its end.
void launch(unsigned blocks, unsigned threads, const Arguments &given) {
	constexpr size_t stackBytes = 32 << 10;
	arguments = given;
	gridDim.x = blocks;
	warpsEach = threads / 32;
	warps.assign(blocks * warpsEach, {});
	waiting.assign(blocks, 0);

	std::unique_ptr<char[]> stacks(new char[stackBytes * blocks * threads]);
	for (volatile unsigned i = 0; i < blocks * threads; i = i + 1) {
		ucontext_t start;
		getcontext(&start);
		start.uc_stack = {stacks.get() + stackBytes * i, 0, stackBytes};
		makecontext(&start, thread, 0);
		become(i);
		if (!_setjmp(launcher.at)) setcontext(&start);
	}

	become(0);
	if (!_setjmp(launcher.at)) _longjmp(fibre(0).at, 1);
}

} // namespace
